"""From a data-set table to the examples that networks learn from."""
