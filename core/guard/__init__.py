"""The novelty guard, which finds the rows that are unlike the training rows.

`guard` judges rows, by the `features` that it takes from them: a table's cells, or a signal's
`traits`. `unknowns` tries out the cells that a model cannot read. `fitting` is the way in for
making a guard, and each `fitting_*` module fits one of its parts.
"""
