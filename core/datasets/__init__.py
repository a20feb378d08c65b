"""Labelled rows: the role of each column, and what ties the rows together."""
