"""Changes that need no training: turning dials, certifying, and adding or removing ensembles."""
