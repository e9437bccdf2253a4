"""Ready-made apps: text classification, tagging, translation and forecasting."""
