"""Linear regression. In the order that data passes through them:

regression_rows: a batch's rows, and their summary. row_sample: a few of them, kept for a look.
terms: the summary's columns that get a coefficient. solution: least squares on those.
penalties, mixed_model: the priors. predictor: a solution, applied to rows.
uneven_spread, later_passes, sandwich: which standard errors to give, and what they take.
regression_results, regression_scores, regression: the public class, in three layers.
"""

from suffstat.models.bayes_regression.regression import BayesRegression

__all__ = ["BayesRegression"]
