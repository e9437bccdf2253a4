"""Writing SavedModels, running them, and serving them over HTTP."""
