"""Ensembles that demur did not train: ONNX graphs, and scikit-learn estimators as such graphs."""
