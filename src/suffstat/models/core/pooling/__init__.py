"""Empirical Bayes: a prior chosen by the groups themselves, and posteriors that allow for that.

Each family of priors has a location, which the data pins down well, and a concentration, which it
may not. `profile` traces the evidence along the concentration. Its peak is the prior that is
shown; each posterior is averaged over the whole of it, and matched back to the family by moments.
"""
