"""Projection pursuit, exploratory and supervised (section 5)."""
