"""The one place where what users pass becomes names and a checked `View`."""
