"""From a registered version to answers, quickly."""
