"""One cell a file: its weights and its step equation."""
