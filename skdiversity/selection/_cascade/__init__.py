"""Ask the members in turn, and stop when the rest will not change the answer."""
