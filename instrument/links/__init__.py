"""Ports, and the exchange of commands and replies over them."""
