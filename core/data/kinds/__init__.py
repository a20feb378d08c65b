"""The kinds of column, each in a module of its own."""
