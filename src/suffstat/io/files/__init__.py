"""Files as tables: a module for each format."""
