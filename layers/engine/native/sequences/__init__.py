"""The schedule for sequences: all rows that have not ended take a step together."""
