"""`from_sklearn`: a fitted scikit-learn estimator as a model of ONNX graphs."""
