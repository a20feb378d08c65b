"""What a worker needs to serve: loaded models, scoring, metrics and review referrals."""
