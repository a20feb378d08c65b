"""Ensembles of ONNX graphs, which demur did not train.

`parsing` reads and checks a file, and `importing` wires it to a model's columns and classes, with
`outputs` for the graph's far end. `validation` tries the result in the separate process `probe`.
`ensemble` is what is stored, and `runtime` runs it on the tensors that `inputs` makes.
"""
