"""LDA, QDA and naive Bayes, from the moments of each class."""

from suffstat.models.gaussian_classifier.classifier import GaussianClassifier

__all__ = ["GaussianClassifier"]
