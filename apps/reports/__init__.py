"""A run's report, and the tables and charts in it."""
