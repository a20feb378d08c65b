"""From ensembles' answers to a decision, and from reference rows to the policy behind it."""
