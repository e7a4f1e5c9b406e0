"""Device protocols, drivers and the acquisition loop."""
