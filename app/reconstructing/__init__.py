"""Reconstructing runs and arrays."""
