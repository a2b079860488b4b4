"""A reader for each format. Each gives channels by name, or raises ValueError with the cause."""
