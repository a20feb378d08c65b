"""What a member can be: each learner fits one replica, and returns steps."""
