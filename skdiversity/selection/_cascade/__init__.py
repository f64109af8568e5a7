"""Early exit: evaluate members in turn until the rest are unlikely to matter."""
