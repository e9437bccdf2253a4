"""A run's examples: kept on disk, split into train and dev, and batched."""
