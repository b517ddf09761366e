"""Published answers on real data."""

import json

import numpy as np
import polars as pl
import pytest
from helpers import close, exact_moments, published

import suffstat as ss

# What rounding each set's decimal digits to float64 does to its sd.
NIST = {"PiDigits": 2e-15, "Lottery": 2e-15, "Lew": 2e-15, "Mavro": 8e-14, "Michelso": 2e-14}
NIST |= {"NumAcc1": 0, "NumAcc2": 2e-15, "NumAcc3": 4e-10, "NumAcc4": 6e-9}


@pytest.mark.parametrize("name", NIST)
def test_nist(name):
    path = published(f"nist/{name}.csv")
    _, n, mean, sd = pl.read_csv(published("nist/certified.csv")).row(
        by_predicate=pl.col("name") == name
    )
    model = ss.BayesNormal().fit(path)
    row = model.table().row(0, named=True)
    assert row["n"] == n
    close(row["mean"], mean, 2e-15)
    close(row["sd"], sd, NIST[name])
    close(model.summary.scatter, exact_moments(np.loadtxt(path, skiprows=1))[1], 2e-15)


def test_newcomb(run):
    path = published("newcomb.csv")
    status, out, _ = run("fit", "normal", path, "--column", "y")
    assert status == 0
    assert out.splitlines()[2].split()[2:5] == ["26.21", "23.57", "28.85"]
    (row,) = json.loads(run("fit", "normal", path, "--column", "y", "--format", "json")[1])
    close(
        [row[x] for x in ("mean", "sd", "lower", "upper")],
        [26.212121, 10.745325, 23.570591, 28.853652],
        0,
        1e-6,
    )


PRCOMP = [
    (
        "usarrests.csv",
        True,
        [1.5748783, 0.9948694, 0.5971291, 0.4164494],
        {
            "Murder": [-0.5358995, 0.4181809, -0.3412327, 0.64922780],
            "Assault": [-0.5831836, 0.1879856, -0.2681484, -0.74340748],
            "UrbanPop": [-0.2781909, -0.8728062, -0.3780158, 0.13387773],
            "Rape": [-0.5434321, -0.1673186, 0.8177779, 0.08902432],
        },
    ),
    (
        "iris.csv",
        True,
        [1.7083611, 0.9560494, 0.3830886, 0.1439265],
        {
            "Sepal.Length": [0.5210659, -0.37741762, 0.7195664, 0.2612863],
            "Sepal.Width": [-0.2693474, -0.92329566, -0.2443818, -0.1235096],
            "Petal.Length": [0.5804131, -0.02449161, -0.1421264, -0.8014492],
            "Petal.Width": [0.5648565, -0.06694199, -0.6342727, 0.5235971],
        },
    ),
    (
        "iris.csv",
        False,
        [2.0562689, 0.4926162, 0.2796596, 0.1543862],
        {
            "Sepal.Length": [0.36138659, -0.65658877, 0.58202985, 0.3154872],
            "Sepal.Width": [-0.08452251, -0.73016143, -0.59791083, -0.3197231],
            "Petal.Length": [0.85667061, 0.17337266, -0.07623608, -0.4798390],
            "Petal.Width": [0.35828920, 0.07548102, -0.54583143, 0.7536574],
        },
    ),
]


@pytest.mark.parametrize(("name", "standardize", "sd", "loadings"), PRCOMP)
def test_prcomp(name, standardize, sd, loadings):
    model = ss.PCA(standardize=standardize).fit(published(name), columns=list(loadings))
    expected = np.array(list(loadings.values())).T
    signs = np.sign((expected * model.components_).sum(axis=1, keepdims=True))
    close(model.table()["sd"], sd, 0, 6e-8)
    close(model.components_ * signs, expected, 0, 6e-8)
    close(model.explained_variance_ratio_, np.square(sd) / np.square(sd).sum(), 0, 1e-7)


def test_old_faithful():
    model = ss.Gaussian().fit(published("old_faithful.csv"))
    close(model.mean, [3.487783, 70.897059], 0, 5e-7)
    close(model.cov * 272 / 271, [[1.302728, 13.977808], [13.977808, 184.82331]], 0, 5e-6)


@pytest.mark.parametrize(("colour", "chi_square"), [("white", 270.957), ("red", 94.189)])
def test_wolfs_dice(colour, chi_square):
    die = ss.Dice(6).fit(published("dice_wolf.csv"), columns="face", weights=colour)
    counts = die.prob * die.n
    assert die.n == 20_000
    close(((counts - 20_000 / 6) ** 2).sum() / (20_000 / 6), chi_square, 0, 5e-4)
    close(ss.Dice().fit_counts(counts).prob, die.prob)
    if colour == "white":
        close(counts.var(), 150531.56, 0, 5e-3)


def test_olivetti_faces():
    faces = np.load(published("olivetti_faces.npz"))["images"].reshape(400, -1) / 242
    model = ss.PCA(20).fit(faces)
    close(model.explained_variance_ratio_[:3], [0.23812729, 0.13993971, 0.07968614], 0, 1e-8)
    left, singular, right = np.linalg.svd(faces - faces.mean(axis=0), full_matrices=False)
    best = left[:, :20] * singular[:20] @ right[:20] + faces.mean(axis=0)
    close(model.inverse_transform(model.transform(faces)), best, 0, 1e-11)
    close(model.reconstruction_error(faces), ((faces - best) ** 2).sum(axis=1))
    assert [ss.PCA(share).fit(faces).n_components_ for share in (0.9, 0.95, 0.99)] == [66, 123, 260]
    training = faces[np.random.RandomState(101).permutation(400)[:350]]
    close(ss.PCA(25).fit(training).explained_variance_ratio_.sum(), 0.794428, 0, 1e-6)


def test_hoffs_midge_wings():
    wings = [1.64, 1.70, 1.72, 1.74, 1.82, 1.82, 1.82, 1.90, 2.08]
    posterior = (
        ss.BayesNormal(ss.NormalGamma(mean=1.9, count=1, shape=0.5, rate=0.005))
        .fit(wings)
        .posterior
    )
    close(list(posterior.parameters.values()), [1.814, 10, 5, 0.07662])
    close(posterior.marginal("mean").interval(0.95), [1.7267775, 1.9012225], 0, 5e-8)


def test_placenta_previa():
    table = pl.read_csv(published("placenta_previa_published.csv"))
    assert len(table) == 7
    for mean, size, *figures in table.iter_rows():
        model = ss.BayesBernoulli(ss.Beta(alpha=mean * size, beta=(1 - mean) * size))
        close(model.fit(437, trials=980).posterior.quantile([0.5, 0.025, 0.975]), figures, 0, 5e-4)


def test_horse_kicks():
    model = ss.BayesPoisson().fit(published("horse_kicks.csv"), columns="deaths", by="fisher")
    assert (model.n.sum(), model.summary.events.sum()) == (280, 196)
    assert model["yes"].posterior == ss.Gamma(shape=0.61 * 200 + 0.5, rate=200)
    close(200 * model["yes"].predictive.pdf(range(5)), [109, 65, 22, 3, 1], 0, 2)
    seen = ss.Dice().fit(published("horse_kicks.csv"), columns="deaths", by="fisher")["yes"]
    assert seen.summary.counts.tolist() == [109, 65, 22, 3, 1]


def test_hoffs_births():
    model = ss.BayesPoisson(ss.Gamma(shape=2, rate=1)).fit([217, 66], exposure=[111, 44], by=[1, 2])
    assert model.posterior == ss.Gamma(shape=[219, 68], rate=[112, 45])
    rates = np.linspace(1, 3, 2001)
    larger = np.trapezoid(model[1].posterior.pdf(rates) * model[2].posterior.cdf(rates), rates)
    close(larger, 0.972560, 0, 5e-7)


def test_penguins(run):
    columns = ["Culmen Length (mm)", "Culmen Depth (mm)", "Flipper Length (mm)", "Body Mass (g)"]
    options = [word for column in columns for word in ("--column", column)]
    out = run(
        "fit",
        "gaussian",
        published("penguins_raw.csv"),
        *options,
        "--by",
        "Species",
        "--format",
        "json",
    )[1]
    means = [float(f"{row['mean']:.{1 if row['mean'] < 100 else 0}f}") for row in json.loads(out)]
    assert means == [38.8, 18.3, 190, 3701, 48.8, 18.4, 196, 3733, 47.5, 15.0, 217, 5076]


@pytest.mark.parametrize(
    ("column", "kept"), [("retention_1", [20034, 20119]), ("retention_7", [8502, 8279])]
)
def test_cookie_cats(run, column, kept):
    out = run(
        "fit",
        "bernoulli",
        published("cookie_cats.csv"),
        "--column",
        column,
        "--by",
        "version",
        "--format",
        "json",
    )[1]
    found = [(row["version"], row["n"], row["successes"]) for row in json.loads(out)]
    assert found == [("gate_30", 44700, kept[0]), ("gate_40", 45489, kept[1])]
