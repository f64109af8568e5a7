"""Tell which rows a fitted model has learnt, and which it has left out."""
