import re

import pytest
from pages import PAGES, ROOT, rerun

import suffstat as ss

NUMBER = re.compile(r"\d+\.\d+(?:e[-+]?\d+)?")


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_code_runs_and_prints_what_is_shown(page, tmp_path):
    shown, fresh = page.read_text(encoding="utf-8"), rerun(page, tmp_path)
    assert NUMBER.sub("#", fresh).split() == NUMBER.sub("#", shown).split()
    assert [float(x) for x in NUMBER.findall(fresh)] == pytest.approx(
        [float(x) for x in NUMBER.findall(shown)], rel=1e-3
    )
    for figure in re.findall(r"figures/([\w-]+\.png)", shown):
        assert (tmp_path / figure).exists()
        assert (ROOT / "docs" / "figures" / figure).exists()


def test_the_reference_lists_every_public_name():
    listed = re.findall(r"^::: .*\.(\w+)$", (ROOT / "docs" / "api.md").read_text(), re.M)
    assert {*ss.__all__, "plot"} == set(listed)
