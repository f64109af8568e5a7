"""What a compact model is made of, how it reads columns, and how it predicts."""
