"""The compiled loops that gather summaries."""
