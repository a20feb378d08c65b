"""The kinds of model that a member can be. Each learner fits one replica, and returns steps."""
