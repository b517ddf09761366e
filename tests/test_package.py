"""What users and contributors can rely on in the package as a whole."""

import ast
import inspect
import re
import subprocess
import sys
from collections import Counter
from functools import cached_property

import pytest
from helpers import ROOT

import suffstat as ss

SOURCES = sorted((ROOT / "src").rglob("*.py"))
PUBLIC = {name: getattr(ss, name) for name in ss.__all__}
PUBLIC |= {f"plot.{name}": getattr(ss.plot, name) for name in ss.plot.__all__}


def is_ours(member):
    function = getattr(member, "fget", None) or getattr(member, "func", member)
    return str(getattr(function, "__module__", "")).startswith("suffstat")


@pytest.mark.parametrize("public", PUBLIC.values(), ids=PUBLIC)
def test_every_public_name_is_described_with_its_arguments(public):
    found = inspect.getmembers(
        public, lambda x: callable(x) or isinstance(x, property | cached_property)
    )
    members = [x for name, x in found if not name.startswith("_") and is_ours(x)]
    members = [x for x in members if not isinstance(x, type)]
    lacking, described_once = {}, {"self"}
    if public.__module__.startswith("suffstat.plot"):
        described_once |= set(re.findall(r"`(\w+)`", ss.plot.__doc__))
    for member in [public, *members]:
        text = inspect.getdoc(member) or ""
        takes_arguments = callable(member) and not (
            isinstance(member, type) and issubclass(member, Exception)
        )
        arguments = inspect.signature(member).parameters if takes_arguments else ()
        words = re.findall(r"\w+", text.split(">>>")[0])
        if (undescribed := set(arguments) - {*words, *described_once}) or not text:
            lacking[getattr(member, "__qualname__", member)] = undescribed
    assert not lacking


def test_no_two_modules_or_classes_share_a_name():
    modules = [path.parent.name if path.stem == "__init__" else path.stem for path in SOURCES]
    classes = [
        node.name
        for path in SOURCES
        for node in ast.parse(path.read_text(encoding="utf-8")).body
        if isinstance(node, ast.ClassDef)
    ]
    assert [name for name, count in Counter(modules + classes).items() if count > 1] == []


USERS_SCRIPT = """
from typing import assert_type

import polars as pl
import suffstat as ss

coin = ss.BayesBernoulli().fit([1, 0], by=["a", "b"])
assert_type(coin["a"].posterior, ss.Beta)
assert_type(coin.predictive, ss.BetaBinomial)
assert_type(coin.table(), pl.DataFrame)
assert_type(ss.compare(coin), pl.DataFrame)
assert_type(ss.BayesPoisson().merge(ss.BayesPoisson()).summary, ss.Events)
assert_type(ss.BayesNormal().posterior, ss.NormalGamma)
assert_type(ss.BayesNormal(precision=1).posterior, ss.Normal)
assert_type(ss.BayesNormal(mean=0).predictive, ss.StudentT)
assert_type(ss.BayesMultivariateNormal().posterior, ss.NormalWishart)
assert_type(ss.Gaussian().summary, ss.Moments)
coin.posterior.shape_of_nothing  # type: ignore[attr-defined]
coin.table(levels=0.9)  # type: ignore[call-overload]
"""


def test_a_type_checker_knows_the_results(tmp_path):
    pytest.importorskip("mypy")
    (tmp_path / "script.py").write_text(USERS_SCRIPT)
    options = "--strict", "--follow-imports=silent", "--cache-dir", ROOT / ".mypy_cache"
    done = subprocess.run(
        [sys.executable, "-m", "mypy", *options, tmp_path / "script.py"],
        cwd=ROOT,
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stdout
