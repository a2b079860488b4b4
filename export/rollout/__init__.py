"""Signing models and commands, and getting them to devices."""
