"""From the ensembles' answers to a decision, and from reference answers to the rule behind it."""
