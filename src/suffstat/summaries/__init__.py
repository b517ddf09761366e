"""The small, immutable summaries through which every model sees its data."""
