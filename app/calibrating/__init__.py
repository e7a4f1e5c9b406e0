"""Calibrating a bench with its operator's help."""
