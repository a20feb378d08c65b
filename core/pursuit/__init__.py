"""Projection pursuit (section 5): directions found without labels, and regression along some."""
