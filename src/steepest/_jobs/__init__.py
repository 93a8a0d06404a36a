"""Jobs on rows that may come in parts: each is a reduce, a sum and a finish."""
