"""What an ensemble is made of, and how the trained ones are run."""
