"""The data structures of a compact model, its input encoding and its predictor."""
