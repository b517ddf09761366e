"""Empirical Bayes: a prior chosen by the groups themselves, and posteriors that allow for that.

`hierarchy` is the model, the same for every family. `rates`, `shares` and `effects` each give it
one family's formulas, `noise` adapts the last to rows that are not Normal, and `families` is the
way in. The manual's page on pooling has the mathematics, and the reason for each constant.
"""
