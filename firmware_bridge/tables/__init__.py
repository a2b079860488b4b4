"""Data-set tables: a row for each recording."""
