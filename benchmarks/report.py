"""The kept results as Markdown. As a script, it rewrites the figures in docs/performance.md.

There, the lines between <!-- NAME --> and <!-- end --> are replaced by the part of that name.
"""

import json
import re
import sys
import textwrap
from pathlib import Path
from statistics import geometric_mean

ROOT = Path(__file__).parents[1]
RESULTS, PAGE = ROOT / ".bench_cache" / "results.json", ROOT / "docs" / "performance.md"
HEADER = """| work | fastest peer | peer | suffstat | ratio | target | extra MB |
| --- | --- | ---: | ---: | ---: | ---: | ---: |"""
NOT_IN_MEMORY = {"files", "commands", "small", "cluster"}  # Modules, that is.
# The rows of the leading table: a module, and the start of a case's name.
HEADLINES = [
    ("core", "`Gaussian.fit`, 4M × 8"),
    ("core", "`PCA(20).fit`, 10,000"),
    ("tables", "`BayesNormal.fit(by=)`, 20M rows, 1M integer keys"),
    ("tables", "`BayesNormal.fit(by=)` to `.posterior`"),
    ("tables", "`BayesBernoulli.fit(by=)`"),
    ("tables", "`Gaussian.fit(by=)`"),
    ("tables", "`BayesPoisson.table()`, 30,000 groups at a rate of 1e9"),
    ("small", "`Gaussian.fit` and `.cov`"),
    ("small", "`Gaussian.fit` of a pandas frame"),
    ("small", "`Dice.fit`"),
]


def kept():
    return json.loads(RESULTS.read_text()) if RESULTS.exists() else {}


def keep(results):
    RESULTS.parent.mkdir(exist_ok=True)
    RESULTS.write_text(json.dumps(results, indent=1))


def shown(time):
    if time < 0.9995e-3:
        return f"{time * 1e6:.3g} µs"
    return f"{time * 1e3:.3g} ms" if time < 0.9995 else f"{time:.3g} s"


def times(ratio):
    return f"{ratio:.1f}×" if ratio >= 0.95 else f"{ratio:.2f}×"


def cells(row):
    if "error" in row:
        return [row["name"], f"failed: {row['error']}", "", "", "", "", ""]
    ours, theirs, extra = row["ours"], row["theirs"], row["extra"]
    if row["peer"]:
        target = f"{row['target']:g}×" + " missed" * (theirs / ours < row["target"])
        race = [row["peer"], shown(theirs), shown(ours), times(theirs / ours), target]
    else:
        target = shown(theirs) + " missed" * (ours > theirs) if theirs else ""
        race = ["none", "", shown(ours), "", target]
    heavy = None not in (row["memory"], extra) and extra > row["memory"]
    return [row["name"], *race, "" if extra is None else f"{max(extra, 0):.0f}" + " over" * heavy]


def line(row):
    return f"| {' | '.join(cells(row))} |"


def ratios(rows):
    return [row["theirs"] / row["ours"] for row in rows if row.get("peer") and row["in_means"]]


def mean(rows):
    return times(geometric_mean(found)) if (found := ratios(rows)) else "none"


def by_suite(rows):
    suites = dict.fromkeys(row["suite"] for row in rows)
    return {suite: [row for row in rows if row["suite"] == suite] for suite in suites}


def headlines(rows):
    lines = ["| work | fastest peer | suffstat | ratio | target |", "| --- | --- |" + " ---: |" * 3]
    for module, start in HEADLINES:
        found = [x for x in rows if x["module"] == module and x["name"].startswith(start)]
        if not found:
            print(f"there is no result for {start}", file=sys.stderr)
        lines += [f"| {' | '.join(x[:2] + x[3:6])} |" for x in map(cells, found)]
    return "\n".join(lines)


def means(rows):
    lines = ["| suite | cases | geometric mean | least | under 1× |", "| --- |" + " ---: |" * 4]
    large = [row for row in rows if row["module"] not in NOT_IN_MEMORY]
    for suite, some in {"**All large input in memory**": large, **by_suite(rows)}.items():
        if found := ratios(some):
            slower = sum(ratio < 1 for ratio in found)
            lines += [f"| {suite} | {len(found)} | {mean(some)} | {times(min(found))} | {slower} |"]
    return "\n".join(lines)


def full(rows):
    return "\n\n".join(
        "\n".join([f"### {suite}\n", HEADER, *map(line, some)])
        for suite, some in by_suite(rows).items()
    )


def published(page, results):
    parts = {part.__name__: part(results["rows"]) for part in (headlines, means, full)}
    parts["software"] = textwrap.fill(f"It ran {results['software']}.", 100)
    return re.sub(
        r"<!-- (\w+) -->\n.*?<!-- end -->",
        lambda found: f"<!-- {found[1]} -->\n\n{parts[found[1]]}\n\n<!-- end -->",
        page,
        flags=re.DOTALL,
    )


if __name__ == "__main__":
    if not kept():
        sys.exit("there are no results yet; run make bench")
    PAGE.write_text(published(PAGE.read_text(encoding="utf-8"), kept()), encoding="utf-8")
