"""Kernels, threads, linear algebra and special functions. Every speed trick lives here."""
