"""From labelled rows to ensembles, and from ensembles to a model."""
