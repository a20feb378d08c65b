"""Read model files of every released format.

`model_file` is the way in, and importing it makes every class that a file may name readable. The
other modules hold the records that only earlier formats have.
"""
