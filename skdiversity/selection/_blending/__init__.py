"""Blend models, with weights fitted on their predictions."""
