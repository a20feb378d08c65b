"""The novelty guard, which finds the rows that are unlike the training rows."""
