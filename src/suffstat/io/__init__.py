"""Arrays, frames and files, turned into batches of values, weights and group codes."""
