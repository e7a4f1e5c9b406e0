"""Importing other programs' files as runs, and exporting runs."""
