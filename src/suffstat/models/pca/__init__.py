"""Principal component analysis: always centred, and exact on every shape."""

from suffstat.models.pca.pca_model import PCA

__all__ = ["PCA"]
