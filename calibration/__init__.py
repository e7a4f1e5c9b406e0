"""Fits that turn measurements into a calibration."""
