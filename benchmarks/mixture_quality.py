"""GaussianMixture and GaussianClassifier on held-out rows, beside scikit-learn.

Run it with `python -m benchmarks.mixture_quality`. Each figure is a mean over five folds.
"""

from functools import partial

import numpy as np
import statsmodels.api as sm
from sklearn import datasets, mixture
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis, QuadraticDiscriminantAnalysis
from sklearn.model_selection import KFold, cross_val_predict
from sklearn.naive_bayes import GaussianNB

import suffstat as ss

FOLDS = KFold(5, shuffle=True, random_state=0)
TIE = 0.001  # In nats a row: both have found the same peak.


def drawn(n, dim, k, apart=3.0, sizes=1.0, shares=None, dof=None, seed=0):
    """Rows of k correlated components, whose means lie about `apart` sds from each other."""
    rng = np.random.default_rng(seed)
    part = rng.choice(k, n, p=shares)
    means = rng.normal(0, apart / np.sqrt(2 * dim), (k, dim))
    mixing = np.eye(dim) + rng.normal(0, 0.5 / np.sqrt(dim), (k, dim, dim))
    mixing *= np.reshape(sizes, (-1, 1, 1))
    rows = rng.standard_normal((n, dim)) if dof is None else rng.standard_t(dof, (n, dim))
    for j in range(k):
        rows[part == j] = rows[part == j] @ mixing[j] + means[j]
    return rows


def tables():
    """Ten real tables and ten generated ones, each with its number of components."""
    rng = np.random.default_rng(0)
    digits = datasets.load_digits().data
    pixels = datasets.load_sample_image("china.jpg").reshape(-1, 3)[::61]
    economy = sm.datasets.macrodata.load_pandas().data
    schools = sm.datasets.star98.load_pandas().data
    lattice = np.stack(np.divmod(rng.integers(25, size=2500), 5), axis=1)
    return {
        "iris": (datasets.load_iris().data, 3),
        "wine": (datasets.load_wine().data, 3),
        "breast cancer": (datasets.load_breast_cancer().data, 2),
        "diabetes, six serum values": (datasets.load_diabetes(scaled=False).data[:, 4:], 3),
        "digits, 12 principal components": (ss.PCA(12).fit_transform(digits), 10),
        "a photograph's colours": (pixels.astype(float), 8),
        "US inflation and unemployment": (economy[["infl", "unemp", "tbilrate"]].to_numpy(), 3),
        "school districts": (schools.iloc[:, 2:11].to_numpy(), 3),
        "Engel's households": (sm.datasets.engel.load_pandas().data.to_numpy(), 2),
        "sunspots": (sm.datasets.sunspots.load_pandas().data[["SUNACTIVITY"]].to_numpy(), 3),
        "well apart": (drawn(2000, 4, 5, apart=12), 5),
        "overlapping": (drawn(3000, 3, 4, apart=2.5), 4),
        "units from 1e-4 to 1e4": (drawn(2000, 5, 4, apart=6) * np.logspace(-4, 4, 5), 4),
        "sizes from 0.01 to 3": (drawn(2000, 3, 4, apart=5, sizes=[0.01, 0.3, 1, 3]), 4),
        "rare clusters": (drawn(5000, 3, 5, apart=9, shares=[0.8, 0.17, 0.01, 0.01, 0.01]), 5),
        "heavy tails": (drawn(2000, 4, 4, apart=8, dof=3), 6),
        "30 columns": (drawn(1500, 30, 5, apart=7), 5),
        "a lattice of 25": (lattice + rng.normal(0, 0.12, lattice.shape), 25),
        "two moons": (datasets.make_moons(1500, noise=0.07, random_state=0)[0], 8),
        "a Swiss roll": (datasets.make_swiss_roll(2000, noise=0.4, random_state=0)[0], 12),
    }


def held_out(model, rows):
    folds = FOLDS.split(rows)
    return np.mean([model.fit(rows[train]).score(rows[test]) for train, test in folds])


def densities():
    print("| data | rows × columns | components | suffstat | scikit-learn | difference |")
    print("| --- | ---: | ---: | ---: | ---: | ---: |")
    gains = []
    for name, (rows, k) in tables().items():
        ours = held_out(ss.GaussianMixture(k), rows)
        theirs = held_out(mixture.GaussianMixture(k, n_init=10, random_state=0), rows)
        gains.append(ours - theirs)
        shape = f"{len(rows):,} × {rows.shape[1]}"
        print(f"| {name} | {shape} | {k} | {ours:.4f} | {theirs:.4f} | {gains[-1]:+.4f} |")
    higher, lower = sum(gain >= 0 for gain in gains), sum(gain < -TIE for gain in gains)
    print(f"\nAt least as high on {higher} of {len(gains)}; lower by more than {TIE} on {lower}.\n")


def alarms():
    """How many held-out rows of the real tables fall below each tail probability."""
    tails = []
    for rows, k in list(tables().values())[:10]:
        for train, test in FOLDS.split(rows):
            tails.extend(ss.GaussianMixture(k).fit(rows[train]).tail_probability(rows[test]))
    shares = (f"{np.mean(np.less(tails, x)):.4f} below {x}" for x in (0.001, 0.01, 0.05))
    print(f"Of {len(tails):,} held-out real rows: {', '.join(shares)}.\n")


def classifiers():
    print("| data | covariance | accuracy | mean stated probability | scikit-learn's accuracy |")
    print("| --- | --- | ---: | ---: | ---: |")
    peers = {
        "shared": LinearDiscriminantAnalysis(),
        "full": QuadraticDiscriminantAnalysis(),
        "diagonal": GaussianNB(),
    }
    for name in "wine", "breast_cancer", "digits":
        rows, labels = getattr(datasets, f"load_{name}")(return_X_y=True)
        guess = partial(cross_val_predict, X=rows, y=labels, cv=FOLDS)
        for covariance, peer in peers.items():
            stated = guess(ss.GaussianClassifier(covariance), method="predict_proba")
            try:
                theirs = f"{np.mean(guess(peer) == labels):.3f}"
            except np.linalg.LinAlgError:
                theirs = "refuses"
            ours = f"{np.mean(stated.argmax(1) == labels):.3f} | {stated.max(1).mean():.3f}"
            print(f"| {name.replace('_', ' ')} | {covariance} | {ours} | {theirs} |")


if __name__ == "__main__":
    densities()
    alarms()
    classifiers()
