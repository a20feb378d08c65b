"""`from_sklearn`: a fitted scikit-learn estimator as a model of ONNX graphs.

`converting` is the entry point, and `wrapping` takes the steps in order:

1. `original` asks the user's own object, `members` takes it apart, and `column_uses` finds what it
   does with each column.
2. `given_rows` reads the user's rows, and `probes` makes harder ones of them.
3. `exporting` has skl2onnx write each part, and `faithful` keeps the first export that answers as
   the estimator does. `boosters`, `imputers`, `operators` and `vectorisers` mend what it lacks.
4. `rules` gives each situation the answers that set its threshold.

skl2onnx needs two functions for a class. The *shape calculator* declares the type of its output,
and the *converter* adds its nodes to the graph. Both get an `operator`, whose `raw_operator` is the
fitted step, and whose `inputs` and `outputs` are variables of the graph.
"""
