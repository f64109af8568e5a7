"""Blend models, by weights that are found on their predictions."""
