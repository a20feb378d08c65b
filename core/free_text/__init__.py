"""Free text: its terms, the scores that they give a row, and whether its words are known.

`terms` cuts texts into hashed terms. `lexicons` turns those into scores, which `fitting` learns
with the model in `linear`. `known_words` is what the guard knows of a column, and with an
encoder it has a `topics.Topic` too. `embedded` has the representations that an encoder gives.
"""
