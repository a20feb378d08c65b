"""What an ensemble is made of, and how the trained ones are run.

A row passes through a trained ensemble in this order:

1. A `View`, if there is one, turns the row's cells into other cells, such as a sonogram.
2. Shared `Step`s turn the cells into features (`transforms`).
3. Each member's steps turn the features into scores (`predictors`), and a link turns the scores
   into the member's *vote*: its probabilities, or its value.
4. The mean and the variance of the votes are the ensemble's answer.

`assembler` lays out parts 2 to 4 as a `Program`, which one call of a kernel runs. A program is one
kind of `Stage`. ONNX and remote ensembles have stages of their own.
"""
