"""Recording files, opened as samples in g."""
