"""Every command as a whole process, beside a script that gives the same numbers."""

import os
import shutil
import subprocess
import sys
from functools import cache, partial
from pathlib import Path

import numpy as np
import polars as pl
from matplotlib.image import imread

import suffstat as ss
from benchmarks.harness import Race, case, close, correlated
from benchmarks.tables import FOLDER, aggregated, as_text, readings

ROWS = 2_000_000
START = "import numpy as np, polars as pl\nold = pl.read_parquet('old.parquet')\n"
SUMMED = """
rows = pl.scan_csv("new.csv").group_by("key")
rows = rows.agg(n=pl.count("x"), mean=pl.mean("x"), var=pl.var("x")).collect().sort("key")
"""
POOLED = """
n, mean, var = pl.col("n"), pl.col("mean"), pl.col("var")
centre = (n * mean).sum() / n.sum()
squares = ((n - 1) * var + n * (mean - centre) ** 2).sum()
rows = pl.concat([old, rows]).group_by("key")
rows = rows.agg(n=n.sum(), mean=centre, var=squares / (n.sum() - 1))
(rows := rows.sort("key")).write_parquet("next.parquet")
"""
TABLED = """
from scipy.special import stdtrit
half = stdtrit(rows["n"].to_numpy() - 1, 0.975) * (rows["var"] / rows["n"]).sqrt()
rows = rows.with_columns(lower=rows["mean"] - half, upper=rows["mean"] + half)
"""
SCORED = """
from scipy.special import betaln, stdtr
old = old.with_columns(beta=betaln(0.5, (old["n"].to_numpy() - 1) / 2))
rows = pl.read_csv("new.csv").join(old, on="key", maintain_order="left")
x, n, mean, var, beta = rows["x", "n", "mean", "var", "beta"].to_numpy().T
t = abs(x - mean) / (scale := np.sqrt(var * (1 + 1 / n)))
log_pdf = -beta - np.log(scale * np.sqrt(n - 1)) - n / 2 * np.log1p(t * t / (n - 1))
rows = rows["key", "x"].with_columns(log_pdf=log_pdf, tail=2 * stdtr(n - 1, -t))
"""
SAMPLED = """
n, mean, var = old["n", "mean", "var"].to_numpy().T
x = mean + np.sqrt(var * (1 + 1 / n)) * np.random.default_rng(0).standard_t(n - 1, (200, len(n)))
rows = pl.DataFrame({"key": pl.concat([old["key"]] * 200), "x": x.ravel()})
"""
PROJECTED = """
mean, *components = np.load("pca.npy")
scores = (pl.read_csv("wide.csv").to_numpy() - mean) @ np.transpose(components)
rows = pl.DataFrame(scores, ["pc1", "pc2", "pc3"])
"""
COMPARED = """
draws = np.random.default_rng(0).beta([31, 46], [171, 156], (10**6, 2))
rows = pl.DataFrame({"prob_best": np.bincount(draws.argmax(axis=1)) / 10**6})
"""
DRAWN = """
from matplotlib import pyplot
rows = rows.sort("mean")[np.r_[:15, -15:0]]
pyplot.hlines(rows["key"], rows["lower"], rows["upper"])
pyplot.savefig("theirs.png", dpi=150)
"""
# The words after the command, the peer's script, and a column that must agree, to a tolerance.
COMMANDS = {
    "fit": ("normal new.csv --by key", SUMMED + TABLED, "lower", 1e-9),
    "fit, 200 rows": (
        "normal few.csv --by key",
        SUMMED.replace("new", "few") + TABLED,
        "lower",
        1e-9,
    ),
    "update": ("copy new.csv --again", SUMMED + POOLED + TABLED, "lower", 1e-9),
    "merge": ("saved saved --again --save both", "rows = old" + POOLED + TABLED, "lower", 1e-9),
    "show": ("saved", "rows = old" + TABLED, "lower", 1e-9),
    "score": ("saved new.csv", SCORED, "log_pdf", 1e-9),
    "sample": ("saved --count 200 --seed 0", SAMPLED, "x", 0.4),
    "transform": ("pca wide.csv", PROJECTED, "pc3", 1e-9),
    "compare": ("test", COMPARED, "prob_best", 1e-3),
    "plot": ("saved --output ours.png", "rows = old" + TABLED + DRAWN, None, None),
}


@cache
def prepared():
    folder, frame, x = Path(FOLDER.name), readings(ROWS, 10_000, as_text), correlated(ROWS // 4, 13)
    frame.write_csv(folder / "new.csv")
    readings(200, 4, as_text).write_csv(folder / "few.csv")
    aggregated(frame).sort("key").write_parquet(folder / "old.parquet")
    ss.BayesNormal().fit(frame, by="key").save(folder / "saved")
    pl.DataFrame(x).write_csv(folder / "wide.csv")
    (pca := ss.PCA(3).fit(folder / "wide.csv")).save(folder / "pca")
    np.save(folder / "pca.npy", [pca.mean_, *pca.components_])
    ss.BayesBernoulli().fit([30, 45], trials=200, by=["a", "b"]).save(folder / "test")
    return folder


def command(name):
    words, script, column, tolerance = COMMANDS[name]
    # As after an ordinary install, both sides find their modules' bytecode compiled.
    env = os.environ | {"PYTHONDONTWRITEBYTECODE": "", "PYTHONPYCACHEPREFIX": f"{prepared()}/code"}
    call = partial(subprocess.run, check=True, capture_output=True, cwd=prepared(), env=env)
    line = [Path(sys.executable).with_name("suffstat"), name.split(",")[0], *words.split()]
    if column:
        line, script = [*line, "--format", "csv"], script + "rows.write_csv('/dev/stdout')"

    def check(*results):
        if column:
            close(*(pl.read_csv(x.stdout)[column] for x in results), tolerance)
        else:
            assert imread(prepared() / "ours.png").std() > 0

    peer = partial(call, [sys.executable, "-c", START + script])

    def ours():
        if name == "update":  # Each run starts from the same model.
            shutil.copy(prepared() / "saved", prepared() / "copy")
        return call(line)

    ours()  # The harness cannot see another process compile its kernels.
    peer()
    return Race(ours, {"a script": peer}, check)


for name in COMMANDS:
    verb, comma, rest = name.partition(",")
    case("Commands", f"`suffstat {verb}`{comma}{rest}", 1, name, memory=None)(command)
