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
# The rows of the leading table: what each is called there, its module, and words of its name.
HEADLINES = [
    ("`Gaussian.fit`, 4M × 8", "core", "`Gaussian.fit`, 4M"),
    ("`PCA(20).fit`, 10,000 × 4,096", "core", "10,000 × 4,096"),
    ("`BayesRegression`, 4M × 10", "regression", "fit and table, 4M"),
    ("the same, 6M × 3 in 200,000 groups", "regression", "by=, 6M × 3, 200,000"),
    ("the same, absorbing 200,000 levels", "regression", "absorb=, 6M"),
    ("the same, a random slope in 1,000 groups", "regression", "random slope"),
    ("`experiment`, 10M rows, 5 metrics", "experiments", "10M rows, 5 metrics"),
    ("`Monitor.watch`, 10M rows, 10,000 keys", "monitoring", "10M rows, 10,000 keys"),
    ("`change_points`, 100,000 rows, 200 changes", "changes", "200 changes"),
    ("`GaussianMixture`, 10 passes, 500,000 × 8", "mixtures", "500,000 × 8"),
    ("`GaussianClassifier.fit`, LDA, 1M × 20", "mixtures", "LDA, 1M × 20"),
    ("`Gaussian` with 10% gaps, and `impute`, 100,000 × 20", "incomplete", "100,000 × 20,"),
    ("`Gaussian.fit(by=)`, 6M × 4, 1,000 groups", "tables", "6M × 4, 1,000"),
    ("`BayesNormal.fit(by=)`, 20M rows, 1M integer keys from 0", "tables", "1M integer keys"),
    ("the same to `.posterior`, 12M rows, 700,000 text keys", "tables", "700,000 text keys"),
    ("`BayesBernoulli.fit(by=)`, 8M rows, 200,000 sparse keys", "tables", "8M booleans"),
    ("200 MB of CSV, 3,000 text keys, to `table()`", "files", "200 MB of CSV"),
    ("`Gaussian.fit` and `.cov`, an array of 100 rows", "small", "`Gaussian.fit` and `.cov`"),
    ("the same, a pandas frame", "small", "of a pandas frame"),
    ("`Dice.fit`, 100 labels", "small", "`Dice.fit`"),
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
        ratio, missed = theirs / ours, theirs / ours < row["target"]
        looks_met = missed and round(ratio, 1) >= row["target"]
        target = f"{row['target']:g}×" + " missed" * missed
        ratio = f"{ratio:.2f}×" if looks_met else times(ratio)
        race = [row["peer"], shown(theirs), shown(ours), ratio, target]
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
    for title, module, words in HEADLINES:
        if found := [cells(x) for x in rows if x["module"] == module and words in x["name"]]:
            lines.append(f"| {' | '.join([title, found[0][1], *found[0][3:6]])} |")
        else:
            print(f"there is no result for {title}", file=sys.stderr)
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
