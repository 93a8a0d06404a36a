"""What a fitted model is made of, and what it does with rows."""
