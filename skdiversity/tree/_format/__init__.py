"""The file format of a compact model, and its bit-level encodings."""
