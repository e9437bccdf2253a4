"""The one training loop that every app uses. See docs/training.md."""
