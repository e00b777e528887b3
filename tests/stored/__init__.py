"""What each release stored, kept so that every later one must still open it."""
