"""Many small fits in one call: by groups, and in windows."""
