"""The ways of finding that something is wrong, one to a file. docs/contributing.md adds one."""
