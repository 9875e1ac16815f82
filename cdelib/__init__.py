"""Causal Delta Embeddings: name the action between a before and an after image."""
