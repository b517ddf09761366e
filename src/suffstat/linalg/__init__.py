"""Factors, affine maps, eigenvectors and imputation."""
