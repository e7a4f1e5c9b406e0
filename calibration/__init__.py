"""One module for each kind of calibration: what to measure, and the fit."""
