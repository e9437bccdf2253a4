"""Parts that the apps build their models from."""
