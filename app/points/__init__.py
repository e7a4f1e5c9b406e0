"""Point-MAE for users: its answers, their reports, and its training and evaluation."""
