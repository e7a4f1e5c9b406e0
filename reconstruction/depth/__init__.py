"""Depth from photon arrival times."""
