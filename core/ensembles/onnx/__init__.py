"""Ensembles that demur did not train: checking, wiring and running ONNX graphs."""
