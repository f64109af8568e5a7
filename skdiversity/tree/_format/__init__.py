"""The file of a compact model, and the codes that it is written in."""
