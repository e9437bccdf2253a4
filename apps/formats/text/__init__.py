"""Texts with their labels, tags or translations."""
