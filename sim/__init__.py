"""The simulated bench: scenes, photon physics and devices."""
