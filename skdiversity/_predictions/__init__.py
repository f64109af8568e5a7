"""The members' outputs, and the one way to combine them."""
