"""Writing SavedModels, running them and converting them."""
