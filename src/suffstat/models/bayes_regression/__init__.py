"""Linear regression. Its modules, in the order that data passes through them:

regression_arguments, regression_rows: a call's arguments, a batch's rows, and their summary.
sampled_source: a few of the rows, kept for a look at their residuals.
terms, solution: the summary's columns that get a coefficient, and least squares on those.
penalties, mixed_model: the priors.
predictor, forecasts: a solution, applied to rows.
uneven_spread, later_passes, sandwich: which standard errors to give, and what they take.
term_estimates, term_notes: the table.
regression_results, regression_scores, regression: the public class, in three layers.
"""

from suffstat.models.bayes_regression.regression import BayesRegression

__all__ = ["BayesRegression"]
