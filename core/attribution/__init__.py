"""The columns that weighed most in an answer, for Python, the commands and the routes alike."""
