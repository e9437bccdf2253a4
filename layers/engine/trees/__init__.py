"""The plain route for trees, on any backend."""
