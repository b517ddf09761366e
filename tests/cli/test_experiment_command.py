import base64
import json
import re
from html.parser import HTMLParser

import numpy as np
import polars as pl
import pytest
from helpers import close, published

import suffstat as ss

HOSTILE = '<img src=x onerror="alert(1)">[red]\x1b[2J$a^$'


def visits(arms=("new", "old"), n=3000):
    rng, arm = np.random.default_rng(0), np.arange(n) % len(arms)
    before = rng.normal(50, 10, n)
    return pl.DataFrame(
        {
            "page": np.array(arms)[arm],
            "place": rng.choice(["rural", "town"], n),
            "paid": rng.random(n) < 0.2 + 0.1 * (arm == 0),
            "wait": before + rng.normal(2.0 * (arm == 0), 5),
            "same": np.arange(n) // len(arms) % 10,
            "profit": rng.normal(0, 1, n),
            "before": before,
        }
    )


@pytest.fixture
def command(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def call(options, *more, frame=None):
        (visits() if frame is None else frame).write_csv("visits.csv")
        return run("experiment", "visits.csv", "--arm", "page", *options.split(), *more)

    return call


def test_cookie_cats(run):
    metrics = ["--metric", "retention_1", "--metric", "retention_7", "--metric", "sum_gamerounds"]
    status, out, err = run("experiment", published("cookie_cats.csv"), "--arm", "version", *metrics)
    assert status == 0
    assert err.startswith("warning: the split does not match the plan, p = 0.0086")
    *table, first, second, third = out.splitlines()
    assert max(map(len, table)) <= 80
    assert all(mean in out for mean in ("0.4482", "0.4423", "0.1902", "0.1820", "52.46", "51.30"))
    assert first.startswith("retention_1: gate_40 is not clearly different from gate_30: -0.0059")
    assert second.startswith("retention_7: gate_40 is worse than gate_30: -0.0082 (95% interval")
    assert third.startswith("sum_gamerounds: gate_40 is not clearly different")


def test_every_option_reaches_the_analysis(command):
    options = "--metric paid --metric wait --metric paid/same --control old --covariate before "
    options += "--by place --split new=1 --split old=1.02 --cap wait=0.95 --level 0.8 "
    status, out, _ = command(options + "--smaller-is-better wait --format json")
    expected = ss.experiment(
        *(visits(), "page", ["paid", "wait", "paid/same"], "old", "before", "place", [1, 1.02]),
        cap={"wait": 0.95},
        level=0.8,
        larger_is_better={"wait": False},
    )
    assert status == 0
    close(pl.DataFrame(json.loads(out))[:, 3:-1], expected[:, 3:-1], 1e-7, 1e-12)


def test_each_metric_has_a_sentence_with_its_effect_whoever_wins(command):
    options = "--metric paid --metric wait --metric same --metric profit --smaller-is-better wait"
    paid, wait, same, profit = command(options, "--control", "old")[1].splitlines()[-4:]
    effect = r": \S+ \(95% interval \S+ to \S+\)"
    assert re.match(rf"paid: new is better than old{effect}, a lift of \+\d+% \(", paid)
    assert re.match(rf"wait: new is worse than old{effect}, a lift of \+", wait)
    assert re.match(rf"same: new is not clearly different from old{effect}", same)
    assert re.fullmatch(rf"profit: new is not clearly different from old{effect}\.", profit)
    out = command("--metric paid --control old", frame=visits(("new", "old", "odd")))[1]
    assert "of 2 arms, 1 clearly better and 0 clearly worse; the most promising, new is" in out
    out = command("--metric paid --control old --by place")[1]
    assert "of 2 comparisons, 2 clearly better and 0 clearly worse; the clearest is in" in out
    out = command("--metric same", frame=visits().with_columns(same=1))[1]
    assert "same: there is no result (the metric does not vary" in out


class Page(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.tags, self.words = [], []
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, text):
        self.words.append(text)


def test_the_report_is_one_page_in_which_text_stays_text(command, tmp_path):
    frame = visits((HOSTILE, "old")).rename({"paid": "</td><script>"})
    options = "--control old --split 1,2 --report r.html --plot lifts.svg --metric </td><script>"
    status, out, err = command(options, frame=frame)
    assert status == 0
    assert "\x1b" not in out + err
    page = Page((tmp_path / "r.html").read_text(encoding="utf-8"))
    assert "script" not in dict(page.tags)
    (source,) = [found[x] for _, found in page.tags for x in ("src", "href") if x in found]
    assert base64.b64decode(source.removeprefix("data:image/png;base64,")).startswith(b"\x89PNG")
    assert HOSTILE.replace("\x1b", r"\x1b") in page.words
    warning = next(j for j, text in enumerate(page.words) if "the split does not match" in text)
    assert warning < page.words.index(out.splitlines()[-1])
    assert "\x1b" not in (tmp_path / "lifts.svg").read_text(encoding="utf-8")


def test_a_report_needs_no_lift(command, tmp_path):
    assert command("--metric profit --report r.html --plot profit.png")[0] == 0
    assert "<img" in (tmp_path / "r.html").read_text(encoding="utf-8")
    assert command("--metric profit --cap profit=-1e6 --report r.html")[0] == 0
    assert "There is no figure" in (tmp_path / "r.html").read_text(encoding="utf-8")


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--report visits.csv", "must end in .html"),
        ("--output visits.csv", "will not be overwritten"),
        ("--report r.html --output r.html", "different files"),
        ("--report absent/r.html", "folder does not exist"),
        ("--report r.html --plot lifts.gif", ".png"),
        ("--report r.html --output table.doc", "--output must end"),
        ("--split half", "--split takes numbers"),
        ("--cap 3 --cap 4", "--cap takes one number"),
        ("--cap paid=3 --cap paid=4", "same name twice"),
        ("--smaller-is-better wait", "'wait'"),
        ("--metric visits", "visits"),
    ],
)
def test_a_refusal_writes_nothing(command, tmp_path, options, cause):
    status, out, err = command(f"--metric paid {options}")
    assert (status, out) == (2, "")
    assert cause in err
    assert [path.name for path in tmp_path.iterdir()] == ["visits.csv"]
