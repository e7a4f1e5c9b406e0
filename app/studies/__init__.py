"""Comparisons that run several jobs, and so stand above them."""
