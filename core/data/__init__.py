"""From users' tables and labels to the numbers that the model reads."""
