"""Ways to make a new model from an old one, none of which trains anything."""
