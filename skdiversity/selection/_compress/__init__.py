"""The steps of ForestCompressor; ``distil`` puts them together."""
