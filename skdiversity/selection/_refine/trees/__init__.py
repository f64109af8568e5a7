"""Regrow the kept trees, and refit their leaves, as a small random forest."""
