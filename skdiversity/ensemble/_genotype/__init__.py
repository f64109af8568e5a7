"""Ensembles of one model at several settings of its hyperparameters."""
