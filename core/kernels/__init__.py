"""Loops that numba compiles, for training and for scoring.

A kernel is a free function over plain arrays. It allocates nothing, so its caller passes in the
results and any scratch space. It checks no bounds, so its caller must prove that the shapes fit.
Arrays are C-contiguous unless a docstring says otherwise. An index is sometimes cast to an unsigned
type, which spares numba its test for negative indices. Equation and section numbers are those of
Intrator's "Robust prediction in many-parameter models".
"""
