"""Classical and learned methods that fill in a sparse frame."""
