"""Types, units, errors and the run store."""
