"""How often the regression's intervals hold the truth: `python -m benchmarks.regression_cover`.

It prints the rows of the tables in docs/regression.md.
"""

import numpy as np
import statsmodels.api as sm
from sklearn.datasets import load_diabetes

import suffstat as ss


def normal(columns):
    return lambda rng, n: rng.normal(size=(n, columns))


NOISES = [  # How x is drawn, and the sd of the noise given its first column.
    ("Normal | 1", normal(1), lambda x: 1),
    ("Normal | √(1 + 0.4 x²)", normal(1), lambda x: np.sqrt(1 + 0.4 * x**2)),
    ("Normal | abs(x)", normal(1), np.abs),
    ("Normal, one of three | abs(x)", normal(3), np.abs),
    ("log-normal | x", lambda rng, n: rng.lognormal(0, 0.7, (n, 1)), lambda x: x),
    ("1 in a fifth of the rows | 1 + 2 x", lambda _, n: np.c_[:n] < n // 5, lambda x: 1 + 2 * x),
]


def holds(table, truth):
    return (table["lower"].to_numpy() < truth) & (truth < table["upper"].to_numpy())


def simulated(rng, draw, noise, n):
    found = []
    for _ in range(2000):
        x = draw(rng, n)
        table = ss.BayesRegression().fit(x, rng.normal(size=n) * noise(x[:, 0])).table()
        found.append((holds(table, 0)[1], table["errors"][0] == "robust"))
    return "{:.1%} ({:.0%})".format(*np.mean(found, axis=0))


def real(rng, x, y):
    truth, cells = ss.BayesRegression().fit(x, y).coef_, []
    draws = rng.integers(0, len(y), (400, 200))
    for errors in ("auto", "classical"):
        tables = (ss.BayesRegression(errors=errors).fit(x[at], y[at]).table() for at in draws)
        cells.append(f"{np.mean([holds(table[1:], truth) for table in tables]):.1%}")
    tails, folds = np.empty(len(y)), rng.permutation(len(y)) % 10
    for held in (folds == fold for fold in range(10)):
        tails[held] = (
            ss.BayesRegression().fit(x[~held], y[~held]).tail_probability(x[held], y[held])
        )
    return *cells, f"{np.mean(tails > 0.05):.1%}", f"{np.sum(tails < 0.001)} of {len(y):,}"


def pooled(rng, groups, rows, spread):
    by, found = np.repeat(np.arange(groups), rows), []
    for _ in range(200):
        truth, x = rng.normal(size=(groups, 2)) * [spread, spread / 3], rng.normal(size=len(by))
        y = truth[by, 0] + truth[by, 1] * x + rng.normal(size=len(by))
        found.append(
            holds(ss.BayesRegression("empirical").fit(x[:, None], y, by=by).table(), truth.ravel())
        )
    return f"{np.mean(found):.1%}"


def shipped(name, target):
    data = getattr(sm.datasets, name).load_pandas().data
    return data.drop(columns=target).to_numpy(float), data[target].to_numpy(float)


def main():
    rng = np.random.default_rng(0)

    def row(*cells):
        print(f"| {' | '.join(cells)} |")

    for name, draw, noise in NOISES:
        row(name, *(simulated(rng, draw, noise, n) for n in (30, 100, 400)))
    row("diabetes", *real(rng, *load_diabetes(return_X_y=True)))
    row("credit card spending", *real(rng, *shipped("ccard", "AVGEXP")))
    row("RAND doctor visits", *real(rng, *shipped("randhie", "mdvis")))
    row("Engel's food budgets", *real(rng, *shipped("engel", "foodexp")))
    for groups, rows in [(6, 5), (18, 10), (100, 5)]:
        row(f"{groups} of {rows}", *(pooled(rng, groups, rows, spread) for spread in (0, 0.3, 1)))


if __name__ == "__main__":
    main()
