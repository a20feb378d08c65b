"""`from_sklearn`: a fitted scikit-learn estimator as a model of ONNX graphs.

`converting` is the entry point. `members` takes the estimator apart, `exporting` has skl2onnx write
each part, and `faithful` keeps the first export that answers as the estimator does. `boosters`,
`imputers` and `operators` convert what skl2onnx lacks.

skl2onnx needs two functions for a class. The *shape calculator* declares the type of its output,
and the *converter* adds its nodes to the graph. Both get an `operator`, whose `raw_operator` is the
fitted step, and whose `inputs` and `outputs` are variables of the graph.
"""
