"""Scanning: from a user's settings to a run."""
