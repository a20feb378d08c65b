"""What `train`, `predict` and `evaluate` do with a file or a folder."""
