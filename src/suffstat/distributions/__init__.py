"""Immutable, batched distributions. Each prior owns its conjugate update and predictive."""
