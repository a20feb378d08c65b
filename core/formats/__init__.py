"""Read model files of every released format."""
