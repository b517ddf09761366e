"""The model file, and writing a file safely."""
