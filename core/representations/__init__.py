"""The ways in which an ensemble can see the input columns."""
