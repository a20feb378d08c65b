"""Where a model's errors and answers come from, and what its dials would buy."""
