"""Pretrained sentence encoders, which turn a text into a vector: its *embedding*.

`fetching` reads one from the hub or a folder, with the `settings` that it was published with.
`encoder` is what a model file holds, `runtime` runs it, and `embedder` sees that no text is encoded
twice. `validation` tries an uploaded one in the process `probe`.
"""
