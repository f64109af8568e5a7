"""Refit the kept members, so that they make up for the dropped ones."""
