"""Synthetic rows near real ones, for a large model to label."""
