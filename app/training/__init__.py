"""Training the image models."""
