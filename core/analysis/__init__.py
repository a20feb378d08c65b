"""Where a model's error comes from, and what its dials would buy."""
