"""Private utilities shared by every package, with one module per task."""
