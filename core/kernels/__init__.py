"""Compiled loops: free functions over plain arrays, which check no bounds."""
