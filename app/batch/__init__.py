"""A file or a folder as rows to train on, to score, or to judge a model on."""
