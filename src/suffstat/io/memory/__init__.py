"""Arrays and frames as tables."""
