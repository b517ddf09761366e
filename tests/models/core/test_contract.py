"""The interface that every model shares."""

import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from catalogue import ALL, GROUPED, PROPER, each, same_tables
from helpers import B, close, frame_of
from matplotlib.figure import Figure

import suffstat as ss
from suffstat.models.core.conjugate import Conjugate
from suffstat.models.core.family import Family


@pytest.fixture
def data(kind):
    return kind.draw(np.random.default_rng(0), 30)


def with_gap(data, value=np.nan):
    spoiled = data.astype(float)
    spoiled[4] = value
    return spoiled


@each(ALL)
def test_fit_starts_afresh_and_leaves_its_input(kind, data):
    model, given = kind.make(), data.copy()
    assert model.fit(data[:9]).fit(given) is model
    assert (given == data).all()
    given[:] = 1
    same_tables(model.table(), kind.make().fit(data).table(), 0)


@each(ALL)
def test_an_empty_fit_is_an_error(kind, data):
    for empty in (data[:0], [], iter([]), data * np.nan):
        with pytest.raises(ss.InputError, match="nothing to fit"):
            kind.make().fit(empty)
    with pytest.raises(ss.InputError, match="nothing to fit"):
        kind.make().fit(data, weights=np.zeros(30))


@each(ALL)
def test_a_failed_call_changes_nothing(kind, data):
    model = kind.make().fit(data)
    before = model.summary
    for call in (model.fit, model.partial_fit):
        with pytest.raises(ss.InputError, match="row 4"):
            call(iter([data[:2], with_gap(data, np.inf)[2:]]))
        with pytest.raises(ss.InputError, match="weights has 29 values, but the data has 30"):
            call(data, weights=np.ones(29))
    for discount in (0, 1.5, np.nan):
        with pytest.raises(ss.InputError, match="discount"):
            model.partial_fit(data, discount=discount)
    assert model.summary == before


@each(ALL)
def test_gaps_are_counted_or_refused(kind, data):
    mask = np.isnan(with_gap(data))
    expected = kind.make().fit(np.delete(data, 4, axis=0)).table().drop("n_missing")
    listed = np.where(mask, None, data).tolist()
    for gappy in (
        with_gap(data),
        np.ma.array(data, mask=mask),
        listed,
        frame_of(with_gap(data)).fill_nan(None),
    ):
        model = kind.make().fit(gappy)
        assert (model.n, model.n_missing) == (29, 1)
        same_tables(model.table().drop("n_missing"), expected)
        model.missing = "error"
        with pytest.raises(ss.InputError, match=r"row 4.*missing"):
            model.fit(gappy)


@each(ALL)
def test_scores_keep_the_order_and_mark_gaps(kind, data):
    model = kind.make().fit(data)
    score = getattr(model, "log_pdf", None) or model.reconstruction_error
    scores = score(with_gap(data))
    assert np.flatnonzero(np.isnan(scores)).tolist() == [4]
    assert score(data[:0]).shape == (0,)
    assert isinstance(score(data[7]), float)
    close(score(data[7]), scores[7])
    table = model.score_table(frame_of(with_gap(data)))
    close(table[score.__name__], scores)
    assert table["note"].to_list() == [None] * 4 + ["a value is missing"] + [None] * 25
    if not hasattr(model, "fit_counts"):
        with pytest.raises(ss.InputError, match=r"row 4.*infinite"):
            score(with_gap(data, np.inf))


@each(ALL)
def test_repr_pickle_and_backends(kind, data):
    model = kind.make()
    assert repr(model).endswith("n=0)")
    assert repr(model.fit(data)).endswith("n=30)")
    assert "\n" not in repr(model)
    same_tables(pickle.loads(pickle.dumps(model)).table(), model.table(), 0)
    assert isinstance(model.table(backend="pandas"), pd.DataFrame)
    assert isinstance(model.table(backend="pyarrow"), pa.Table)
    for wrong in ({"backend": "excel"}, {"level": 95}):
        with pytest.raises(ss.InputError, match=next(iter(wrong))):
            model.table(**wrong)


@each(ALL)
def test_a_summary_is_as_good_as_its_data(kind, data):
    model = kind.make().fit(data)
    same_tables(kind.make().fit(model.summary).table(), model.table())


@each(ALL)
def test_merge_makes_a_new_model_of_like_ones(kind, data):
    model = kind.make().fit(frame_of(data))
    assert model.merge(model).n == 60
    assert model.n == 30
    with pytest.raises(ss.InputError, match="differ in columns"):
        model.merge(kind.make().fit(frame_of(data).rename({"x0": "other"})))
    with pytest.raises(ss.InputError, match="cannot merge a"):
        model.merge(ss.Dice() if isinstance(model, ss.PCA) else ss.PCA())


@each(GROUPED)
def test_samples_have_a_shape_and_a_seed(kind, data):
    model = kind.make().fit(data)
    for n in (0, 1, 5):
        assert model.sample(n, rng=0).shape == (n, *data.shape[1:])
    assert (model.sample(50, rng=1) == model.sample(50, rng=np.random.default_rng(1))).all()
    assert (model.sample(50, rng=1) != model.sample(50, rng=2)).any()
    assert model.fit(data, by=[0, 1] * 15).sample(5).shape == (5, 2, *data.shape[1:])


@each(PROPER)
def test_before_data_the_posterior_is_the_prior(kind, data):
    model = kind.make()
    assert model.posterior == model.prior
    assert model.log_evidence == 0
    assert type(model.fit(data).posterior) is type(model.prior)
    with pytest.raises(ss.UndefinedError, match="discounted"):
        _ = model.partial_fit(data, discount=0.5).merge(kind.make()).log_evidence


@pytest.mark.parametrize("make", [ss.Gaussian, ss.PCA])
def test_models_of_several_columns_match_them_by_name(make):
    frame = pd.DataFrame(B, columns=["a", "b"])
    model, turned = make().fit(frame), frame[["b", "a"]]
    twice = make().fit(pd.concat([frame, frame])).table()
    same_tables(model.merge(make().fit(turned)).table(), twice)
    same_tables(model.partial_fit(turned.assign(other="text")).table(), twice)
    for call in (make().fit, model.partial_fit):
        with pytest.raises(ss.InputError, match="1 dimension"):
            call(B[0])
    with pytest.raises(ss.InputError, match=r"X has 3 features, but .* is expecting 2"):
        model.partial_fit(np.ones((2, 3)))


def test_one_warning_names_the_worst_column():
    frame = pd.DataFrame({"a": [1, None, 3, 4, 5, None, 2], "b": [None, 2, None, 1, 7, None, 9]})
    with pytest.warns(
        ss.SkippedRowsWarning, match="skipped 3 rows.*'b' has the most gaps, 2"
    ) as caught:
        model = ss.Gaussian().fit(iter([frame[:2], frame[2:]]))
    assert [warning.filename for warning in caught] == [__file__]
    assert model.n_missing == 4


def test_importing_loads_next_to_nothing():
    code = (
        "import sys, suffstat as ss\n"
        "assert not {'numba', 'scipy', 'polars', 'matplotlib'} & set(sys.modules)\n"
        "ss.BayesNormal().fit([1, 2, 4]).table()\n"
        "assert not {'scipy.stats', 'pandas', 'sklearn', 'matplotlib'} & set(sys.modules)\n"
        "[getattr(ss, name) for name in ss.__all__]"
    )
    subprocess.run([sys.executable, "-c", code], check=True)


class UnknownOffset(Family):
    prior_type = ss.Normal


class BayesOffset(Conjugate):
    def __init__(self, prior, precision=1.0, *, missing="skip"):
        super().__init__(UnknownOffset(precision=precision), prior, missing)


def test_a_family_from_outside_is_saved_compared_and_drawn(tmp_path):
    prior, keys = ss.Normal(mean=0, sd=1), list("aaab")
    BayesOffset(prior, 4).fit([2, 2, 3, 1], by=keys).save(tmp_path / "model")
    model = ss.load(tmp_path / "model")
    twin = ss.BayesNormal(prior, precision=4).fit([2, 2, 3, 1], by=keys)
    assert (type(model), model.posterior) == (BayesOffset, twin.posterior)
    same_tables(ss.compare(model, control="a"), ss.compare(twin, control="a"))
    ours, theirs = (
        [line.get_xydata().tolist() for line in x.plot(Figure().subplots()).axes[0].lines]
        for x in (model, twin)
    )
    assert ours == theirs != []
