"""The fleet in a browser."""
