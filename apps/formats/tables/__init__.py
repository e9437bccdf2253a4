"""Tables of any kind, opened as rows of named cells."""
