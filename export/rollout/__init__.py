"""Signing models, configs and commands, and getting them to devices."""
