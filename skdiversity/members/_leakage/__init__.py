"""Detect data leakage: find which samples a fitted model was trained on."""
