"""Read tables as people and spreadsheets save them, and write CSV that is safe to open.

A file travels one way. `reading` opens it, `packing` decompresses it, and `formats` hands it to
the module of its format. That module returns a `grid.Grid`: the column names, and blocks of cells
that have no types yet. `columns` then turns the cells into numbers, dates and text.
"""
