import datetime
import decimal
import json
import os
import zipfile
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from catalogue import ALL, GROUPED, each, same_tables
from helpers import B, close, frame_of
from hypothesis import given, settings
from hypothesis import strategies as st

import suffstat as ss

# Files that a release wrote, each beside its table at the time. They stay for good.
RELEASED = sorted(Path(__file__).parent.glob("format_*/*.suffstat"))


@pytest.fixture
def reloaded(tmp_path):
    def call(model):
        model.save(tmp_path / "model")
        return ss.load(tmp_path / "model")

    return call


@pytest.mark.parametrize("path", RELEASED, ids=lambda path: f"{path.parent.name}-{path.stem}")
def test_released_files_still_open(path):
    expected = pl.read_json(path.with_suffix(".json"))
    table = (
        ss.load(path)
        .table()
        .with_columns(
            pl.col(pl.Date, pl.Datetime).cast(pl.String), pl.col(pl.Duration).dt.total_seconds()
        )
    )
    same_tables(table.select(expected.columns), expected, 1e-10)


def test_every_model_has_a_released_file():
    models = {name for name in ss.__all__ if hasattr(getattr(ss, name), "save")}
    assert {type(ss.load(path)).__name__ for path in RELEASED} == models


@each(ALL)
def test_a_loaded_model_goes_on_as_the_saved_one_would(kind, reloaded):
    assert repr(reloaded(kind.make())) == repr(kind.make())
    frame = frame_of(kind.draw(np.random.default_rng(0), 30)).with_columns(
        w=2.0, key=pl.int_range(30) % 2
    )
    roles = {"by": "key"} if kind in GROUPED.values() else {"columns": ["x0", "x1", "x2"]}
    model = kind.make().fit(frame, weights="w", **roles)
    loaded = reloaded(model)
    assert loaded.summary == model.summary
    same_tables(loaded.table(), model.table(), 0)
    same_tables(
        loaded.merge(model).partial_fit(frame).table(),
        model.merge(model).partial_fit(frame).table(),
        0,
    )


def test_what_a_summary_does_not_imply_is_saved(reloaded):
    close(reloaded(ss.Gaussian().fit(B).set_mean([7, 8])).mean, [7, 8])
    close(reloaded(ss.Dice(2).set_prob([0.25, 0.75])).prob, [0.25, 0.75])
    close(reloaded(ss.PCA().set_components([[0, 1]])).transform(B)[:, 0], B[:, 1])
    wide = ss.PCA(2).fit(np.random.default_rng(0).normal(size=(5, 1100)))
    same_tables(reloaded(wide).table(), wide.table(), 0)
    assert reloaded(ss.BayesNormal(missing="error")).missing == "error"
    with pytest.raises(ss.UndefinedError, match="discounted"):
        _ = reloaded(ss.BayesBernoulli().fit([1]).partial_fit([0], discount=0.5)).log_evidence


def test_labels_keep_their_types(reloaded):
    day = datetime.date(2020, 1, 2)
    labels = [
        2**70,
        0.5,
        np.inf,
        "x",
        b"x",
        (1, "a"),
        day,
        datetime.datetime(2020, 1, 2, 3),
        datetime.time(3),
        day - day,
        decimal.Decimal("1.10"),
    ]
    die = ss.Dice().fit(labels)
    assert list(map(repr, reloaded(die).faces)) == list(map(repr, die.faces))
    with pytest.raises(ss.InputError, match="cannot save the label"):
        reloaded(ss.Dice().fit([object()]))


def test_a_failed_save_leaves_the_old_file(tmp_path, monkeypatch):
    def full(_):
        raise OSError(28, "No space left on device")

    path = tmp_path / "model"
    ss.Gaussian().fit(B).save(path)
    path.chmod(0o600)
    ss.Gaussian().fit(B[:3]).save(path)
    monkeypatch.setattr(os, "fsync", full)
    with pytest.raises(OSError, match="No space"):
        ss.Gaussian().save(path)
    assert (ss.load(path).n, os.listdir(tmp_path), path.stat().st_mode & 0o777) == (
        3,
        ["model"],
        0o600,
    )


def edited(path, edit):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    document = json.loads(members["suffstat.json"])
    edit(document)
    with zipfile.ZipFile(path, "w") as archive:
        for name, data in (members | {"suffstat.json": json.dumps(document)}).items():
            archive.writestr(name, data)


@pytest.mark.parametrize(
    ("edit", "message"),
    [
        (lambda document: document.update(format=3), "format 3, from a newer suffstat"),
        (lambda document: document.update(model="load"), "unknown kind"),
        (lambda document: document.update(keys=None), "differ in number"),
        (
            lambda document: document["summary"]["state"].update(shape=[10**6, 10**6]),
            "claims 8,000,000,000,000 bytes",
        ),
        (
            lambda document: document["summary"]["state"].update(shape=[5, 4]),
            "not one that data can give",
        ),
    ],
)
def test_a_file_that_does_not_add_up(tmp_path, edit, message):
    ss.Gaussian().fit(B, by=[0, 0, 1, 1]).save(tmp_path / "model")
    edited(tmp_path / "model", edit)
    with pytest.raises(ss.InputError, match=message):
        ss.load(tmp_path / "model")


def test_foreign_and_absent_files(tmp_path):
    np.savez(tmp_path / "arrays.npz", B)
    for name, message in (("arrays.npz", "not a suffstat model"), ("absent", "No such file")):
        with pytest.raises(ss.InputError, match=message):
            ss.load(tmp_path / name)


@settings(max_examples=300)
@given(st.floats(0, 1, exclude_max=True), st.integers(0, 255))
def test_a_mangled_file_gives_the_model_or_a_clear_error(tmp_path_factory, where, flip):
    path, model = (
        tmp_path_factory.getbasetemp() / "mangled",
        ss.BayesNormal().fit(B[:, 0], by=list("aabb")),
    )
    model.save(path)
    data = bytearray(path.read_bytes())
    at = int(where * len(data))
    data[at] ^= flip
    path.write_bytes(data if flip else data[:at])
    try:
        loaded = ss.load(path)
    except ss.InputError:
        return
    same_tables(loaded.table(), model.table(), 0)
