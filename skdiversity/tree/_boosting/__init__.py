"""Grow the trees of a compact model within a byte budget."""
