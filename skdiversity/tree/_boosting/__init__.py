"""Grow the trees of a compact model to a budget of bytes."""
