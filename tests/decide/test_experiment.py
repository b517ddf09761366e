import dask.dataframe as dd
import numpy as np
import polars as pl
import pytest
import statsmodels.api as sm
import tea_tasting as tt
from helpers import close, published
from scipy import stats

import suffstat as ss
from suffstat.decide.experiments import caps

METRICS = ["paid", "clicks", "spend", "clicks/sessions"]
ENDS = ["difference_lower", "difference_upper"]


def users(n, arms=("new", "old"), seed=0):
    rng = np.random.default_rng(seed)
    arm, interest = np.arange(n) % len(arms), rng.gamma(2, 0.5, n)
    sessions = 1 + rng.poisson(3 * interest)
    clicks = rng.binomial(sessions, 0.3 - 0.02 * arm)
    return pl.DataFrame(
        {
            "arm": np.array(arms)[arm],
            "place": rng.choice(["rural", "town"], n),
            "paid": clicks > 1,
            "clicks": clicks,
            "sessions": sessions,
            "spend": clicks * rng.lognormal(2, 0.5, n),
            "before": interest * rng.lognormal(2, 0.3, n),
            "age": rng.normal(40, 10, n),
        }
    )


USERS = users(4000)
UNEVEN = USERS.filter((pl.col("arm") == "old") | (pl.int_range(4000) < 1000))


def analysed(data=USERS, metrics=METRICS, **options):
    return ss.experiment(data, "arm", metrics, "old", **options)


def effect(*arguments, **options):
    return analysed(*arguments, **options).filter(arm="new").row(0, named=True)


def same(table, expected, rtol=1e-7):
    assert table.columns == expected.columns
    numeric = [name for name, kind in table.schema.items() if kind.is_numeric()]
    close(table[numeric], expected[numeric], rtol, 1e-12)
    assert table.drop(numeric).rows() == expected.drop(numeric).rows()


def lin(y, treated, covariates):
    centred = covariates - covariates.mean(axis=0)
    design = np.column_stack([np.ones(len(y)), treated, centred, treated[:, None] * centred])
    return sm.OLS(y, design).fit(cov_type="HC2")


def test_the_table_has_the_columns_of_compare():
    table = analysed()
    compared = ss.compare(ss.BayesNormal().fit(USERS, columns="spend", by="arm"), "old")
    assert table.columns == ["metric", *compared.columns[:-1], "n_missing", "split_p_value", "note"]
    assert table["metric", "arm"].rows() == [(x, arm) for x in METRICS for arm in ("new", "old")]
    same(table.filter(metric="spend")[compared.columns].drop("lift"), compared.drop("lift"), 1e-6)
    assert analysed(backend="pandas").shape == table.shape


@pytest.mark.parametrize(("covariate", "share"), [(None, 0.002), ("before", 0.01)])
def test_agrees_with_tea_tasting(covariate, share):
    """With a covariate, it has one slope for both arms. Its lift's interval is in logarithms."""
    frame = users(20_000).with_columns(pl.col("paid").cast(int))
    metrics = {name: tt.Mean(name, covariate) for name in METRICS[:3]}
    metrics["clicks/sessions"] = tt.RatioOfMeans("clicks", "sessions", covariate)
    results = tt.Experiment(metrics, variant="arm").analyze(frame, control="old")
    for row in analysed(frame, covariates=covariate).filter(arm="new").rows(named=True):
        theirs = results[row["metric"]]
        for ours, name in (("difference", "effect_size"), ("lift", "rel_effect_size")):
            expected = [getattr(theirs, name + end) for end in ("", "_ci_lower", "_ci_upper")]
            found = [row[ours + end] for end in ("", "_lower", "_upper")]
            close(found, expected, 0, share * np.ptp(expected))
        if covariate is None:
            close([row["mean"], row["difference"]], [theirs.treatment, theirs.effect_size])


def test_covariates_give_the_regression_with_a_slope_for_each_arm():
    row = effect(metrics="spend", covariates=["before", "age"])
    treated = (USERS["arm"] == "new").to_numpy() * 1.0
    fit = lin(USERS["spend"].to_numpy(), treated, USERS["before", "age"].to_numpy())
    close(row["difference"], fit.params[1])
    # HC2 also weights each residual by its row's leverage, which matters to order 1/√n.
    close([row[end] for end in ENDS], fit.conf_int()[1], 0, 1.96 * fit.bse[1] / 2000**0.5)
    plain = effect(metrics="spend")
    widths = [x["difference_upper"] - x["difference_lower"] for x in (row, plain)]
    close(row["narrowing"], 1 - widths[0] / widths[1], 1e-3)
    assert row["narrowing"] > 0.05


def test_nsw():
    frame = pl.read_csv(published("nsw.csv"))
    covariates = frame.drop("treat", "re78")
    table = ss.experiment(frame, "treat", "re78", covariates=covariates.columns, split=[260, 185])
    fit = lin(frame["re78"].to_numpy(), frame["treat"].to_numpy(), covariates.to_numpy())
    close(table["difference"][1], [fit.params[1], 1621.5831], 1e-7)
    close(np.ptp(table[ENDS].row(1)), np.ptp(fit.conf_int()[1]), 0.01)


def test_a_gap_costs_only_its_own_metric_and_a_covariates_costs_none():
    holes = pl.int_range(4000) % 7 == 0
    gappy = USERS.with_columns(spend=pl.when(~holes).then("spend"))
    table, whole = (analysed(x, covariates="before") for x in (gappy, USERS))
    same(*(x.filter(pl.col("metric") != "spend") for x in (table, whole)))
    spend = table.filter(metric="spend")
    assert spend["n_missing"].to_list() == [286, 286]
    complete = analysed(gappy.drop_nulls(), "spend", covariates="before")
    same(spend.drop("n_missing"), complete.drop("n_missing"))

    unknown = USERS.with_columns(before=pl.when(~holes).then("before"))
    marked = unknown.select(pl.col("before").fill_null(0), gap=holes * 1.0).to_numpy()
    fit = lin(USERS["spend"].to_numpy(), (USERS["arm"] == "new").to_numpy() * 1.0, marked)
    row = effect(unknown, "spend", covariates="before")
    close([row["n"], row["difference"]], [2000, fit.params[1]])


@pytest.mark.parametrize("gaps", [slice(1), slice(0, None, 2), slice(0, 900, 3), slice(1500)])
def test_the_origin_of_a_covariate_with_gaps_does_not_matter(gaps):
    """The gaps are in one row, in all of one arm, in both arms, and in whole parts of a stream."""
    before = USERS["before"].to_numpy().copy()
    before[gaps] = np.nan
    expected = analysed(USERS.with_columns(before=before), covariates=["before", "age"])
    for origin in (1980, 1e9):
        moved = USERS.with_columns(before=before + origin)
        for data in (moved, moved.iter_slices(700)):
            table = analysed(data, covariates=["before", "age"])
            close(table[ENDS].drop_nulls(), expected[ENDS].drop_nulls(), 1e-5)
    assert expected["narrowing"].min() > -0.01
    assert expected["narrowing"].max() > 0.01
    plain = analysed()
    assert expected["difference"].is_between(*plain[ENDS]).drop_nulls().all()


def test_one_wild_covariate_does_not_swamp_the_effect():
    wild = USERS.with_columns(USERS["before"].clone().scatter(0, 99_999))
    table = analysed(wild, "spend", covariates="before")
    close(table[ENDS].drop_nulls(), analysed(USERS, "spend")[ENDS].drop_nulls())
    assert "differ too much between the arms" in table["note"][0]


def test_covariates_that_add_nothing_do_no_harm():
    frame = USERS.with_columns(twice=2 * pl.col("before") + 1, flat=3)
    table = analysed(frame, covariates=["before", "twice", "flat"])
    same(table.drop("note"), analysed(covariates="before").drop("note"))
    assert "'flat' does not vary" in table["note"][0]
    few = analysed(USERS[:12], "spend", covariates="before")
    assert "too little data for the covariates" in few["note"][0]
    close(few["mean"], analysed(USERS[:12], "spend")["mean"])


@pytest.mark.parametrize("source", ["pandas", "dict", "lazy", "stream", "dask", "csv", "parquet"])
def test_every_source_gives_the_same_table(source, tmp_path):
    """The arms are uneven and the parts sorted, so that third moments must be merged rightly."""
    frame = UNEVEN.sort("spend").with_columns(age=pl.when(pl.col("age") < 55).then("age"))
    frame.with_columns(paid=pl.col("paid").replace_strict({True: "yes", False: "no"})).write_csv(
        tmp_path / "csv"
    )
    frame.write_parquet(tmp_path / "parquet")
    data = {
        "pandas": frame.to_pandas(),
        "dict": frame.to_dict(as_series=False),
        "lazy": frame.lazy(),
        "stream": frame.iter_slices(333),
        "dask": dd.from_pandas(frame.to_pandas(), npartitions=3),
    }.get(source, tmp_path / source)
    options = {"covariates": ["before", "age"], "by": "place", "split": [1, 4]}
    options["cap"] = {"spend": 60 if source == "stream" else 0.99}
    same(analysed(data, **options), analysed(frame, **options))


def test_a_ratio_rests_on_the_rows_that_have_a_denominator():
    """Spend per order, where six rows an arm have one order, is the mean of those rows."""
    bought = USERS[:12].with_columns(spend=pl.col("before"), orders=1)
    rest = USERS[12:].with_columns(spend=0.0, orders=0)
    ratio, mean = effect(pl.concat([bought, rest]), "spend/orders"), effect(bought, "spend")
    close([ratio[end] for end in ENDS], [mean[end] for end in ENDS], 1e-6)


def test_many_blocks_of_rows_add_up():
    frame = users(600_000).filter((pl.col("arm") == "old") | (pl.col("age") < 20))
    options = {"covariates": "before", "split": frame["arm"].value_counts().sort("arm")["count"]}
    same(analysed(frame, **options), analysed(frame.sort("spend").iter_slices(40_000), **options))


@pytest.mark.parametrize(("shift", "scale"), [(2.0**40, 1), (0, 1e-60), (0, 1e60), (5, -1)])
def test_units_do_not_matter(shift, scale):
    frame = UNEVEN.with_columns((pl.col("spend", "before") * 64).round() / 64)
    moved = frame.with_columns(pl.col("spend", "before") * scale + shift)
    plain, found = (effect(x, "spend", covariates="before", split=[1, 4]) for x in (frame, moved))
    close(sorted(found[end] / scale for end in ENDS), [plain[end] for end in ENDS], 1e-6)


def test_each_segment_is_its_own_experiment():
    frame = users(6000, ("new", "old", "other"))
    table = analysed(frame, by="place", covariates="before")
    assert table.columns[:3] == ["metric", "place", "arm"]
    close(table["raw_difference"], table["difference"])
    for place in ("rural", "town"):
        alone = analysed(frame.filter(place=place), covariates="before")
        same(table.filter(place=place)[alone.columns], alone)


def test_the_split_is_checked_against_the_plan():
    with pytest.warns(ss.SplitMismatchWarning, match="'new' has 500 .planned: 50%") as caught:
        table = analysed(UNEVEN)
    assert caught[0].filename == __file__
    assert table["note"].str.starts_with("the split does not match").all()
    for split in ([21, 79], {"old": 0.79, "new": 0.21}):
        expected = stats.chisquare([500, 2000], [525, 1975]).pvalue
        close(analysed(UNEVEN, split=split)["split_p_value"], expected)
    with pytest.warns(ss.SplitMismatchWarning, match="'lost' has 0"):
        analysed(split={"old": 1, "new": 1, "lost": 1})


def test_a_mismatch_within_one_segment_is_found():
    place = np.repeat(["a", "b", "a", "b"], [130, 4870, 70, 4930])
    frame = {"arm": np.repeat(["new", "old"], 5000), "place": place, "x": np.arange(10_000) % 9}
    with pytest.warns(ss.SplitMismatchWarning, match="the split in 'a'"):
        table = analysed(frame, "x", by="place")
    assert table["note"].is_null().to_list() == [False, False, True, True]


@pytest.mark.parametrize(("cap", "kept"), [(30, 99), (0.99, 99), (0.9, 99)])
def test_a_cap_is_a_value_or_a_quantile_of_all_the_arms(cap, kept, monkeypatch):
    monkeypatch.setattr(caps, "_KEPT", kept)  # 0.9 then takes a further pass.
    limit = cap if cap > 1 else np.quantile(USERS["spend"], cap, method="inverted_cdf")
    table = analysed(metrics=["paid", "spend"], cap=cap)
    clipped = analysed(USERS.with_columns(pl.col("spend").clip(None, limit)), ["paid", "spend"])
    same(table.drop("note"), clipped.drop("note"))
    assert table["note"].to_list() == [None] * 2 + [f"'spend' is capped at {limit:.8g}"] * 2


def test_the_control_and_the_direction():
    renamed = USERS.with_columns(pl.col("arm").replace({"old": "Control", "new": "A"}))
    close(
        ss.experiment(renamed, "arm", "spend")["difference"][0],
        effect(metrics="spend")["difference"],
    )
    assert ss.experiment(USERS, "arm", "spend")["difference"][0] is None
    table, flipped = analysed(), analysed(larger_is_better={"spend": False})
    chances = table["prob_beats_control"].to_numpy()
    expected = np.where(table["metric"] == "spend", 1 - chances, chances)
    close(flipped["prob_beats_control"], expected, 0, 1e-9)


def test_what_cannot_be_compared_is_null_with_a_note():
    frame = pl.DataFrame(
        {
            "arm": ["new", "old"] * 20 + [None],
            "never": [0] * 41,
            "flat": [7.5] * 41,
            "rare": [1, 0] * 3 + [0] * 35,
            "lone": [2.0, 1.0, None, 3.0] + [None] * 37,
            "blank": pl.Series([None] * 41, dtype=pl.Float64),
        }
    )
    table = analysed(frame, [*frame.columns[1:], "flat/never"])
    assert table.filter(pl.col("arm").is_null())["prob_best"].is_null().all()
    rows = {row["metric"]: row for row in table.filter(arm="new").rows(named=True)}
    for name, note in {
        "never": "does not vary",
        "flat": "does not vary",
        "lone": "one row",
        "blank": "no usable rows",
        "flat/never": "denominator is near 0",
    }.items():
        assert rows[name]["difference"] is rows[name]["prob_best"] is None
        assert note in rows[name]["note"]
    assert (rows["rare"]["difference"], rows["rare"]["lift"]) == (pytest.approx(0.15), None)
    assert "no lift" in rows["rare"]["note"]


def test_names_may_hold_a_slash_or_be_those_of_results():
    frame = USERS.rename({"spend": "km/h", "arm": "mean", "place": "metric"})
    table = ss.experiment(frame, "mean", ["km/h", "km/h/sessions"], "old", by="metric")
    expected = analysed(metrics=["spend", "spend/sessions"], by="place")
    assert table.columns[:5] == ["metric_", "metric", "mean", "n", "mean_"]
    close(table["mean_"], expected["mean"])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"metrics": []}, "at least one metric"),
        ({"metrics": ["paid", "paid"]}, "named twice"),
        ({"metrics": "clicks/visits"}, "neither a column nor a ratio"),
        ({"metrics": "place"}, "place"),
        ({"metrics": "arm"}, "names the arms"),
        ({"metrics": np.zeros(4000)}, "names of columns"),
        ({"covariates": "spend"}, "known before"),
        ({"covariates": "clicks", "metrics": "clicks/sessions"}, "known before"),
        ({"covariates": "age/before"}, "age/before"),
        ({"covariates": [f"x{j}" for j in range(21)]}, "at most 20"),
        ({"by": "arm"}, "twice"),
        ({"arm": "age"}, "at most 500 arms"),
        ({"arm": "colour"}, "colour"),
        ({"control": "older"}, "no group 'older'"),
        ({"split": [1, 2, 3]}, "one share for each"),
        ({"split": {"new": 1}}, "no share for 'old'"),
        ({"split": [1, -1]}, "split"),
        ({"cap": {"age": 3}}, "cap= names 'age'"),
        ({"cap": float("nan")}, "cap"),
        ({"cap": 0.99, "data": iter([USERS])}, "stream"),
        ({"level": 95}, "level"),
        ({"larger_is_better": {"age": False}}, "larger_is_better"),
        ({"data": np.zeros((9, 3))}, "named columns"),
        ({"data": USERS[:0]}, "no rows"),
        ({"data": USERS.filter(arm="old")}, "two or more arms"),
        ({"data": USERS.with_columns(spend=1 / pl.col("clicks"))}, "column 'spend'.*infinit"),
        ({"data": USERS.with_columns(pl.col("spend") * 1e120)}, "overflow"),
        ({"data": USERS.with_columns(pl.col("spend") * 1e-120)}, "underflow"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(ss.SuffstatError, match=cause):
        ss.experiment(**{"data": USERS, "arm": "arm", "metrics": METRICS} | options)
