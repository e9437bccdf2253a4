"""Frozen Transformers of the BERT family, from raw text to hidden states, in core ops."""
