"""Settings and a summary, turned into results. One file for each model."""
