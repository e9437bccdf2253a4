"""What a run keeps of each version, training on from one, and whether a new one may follow it."""
