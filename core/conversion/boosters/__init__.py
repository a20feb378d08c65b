"""Convert the gradient-boosted trees of XGBoost, LightGBM and CatBoost.

A `from_*` module reads a library's JSON into the one form in `trees`, and `to_onnx` writes that
form as nodes. None of the libraries is imported unless the user's model comes from it.
"""
