"""Forests whose trees are trained against each other's errors."""
