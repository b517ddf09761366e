"""Print a Markdown table of each suite. Arguments keep only the cases that contain one of them."""

import platform
import sys
import warnings
from importlib import import_module
from importlib.metadata import version
from itertools import groupby
from statistics import geometric_mean

from threadpoolctl import threadpool_info

import suffstat as ss
from benchmarks.harness import CASES, extra_memory, seconds
from suffstat.runtime.threads import thread_count

SUITES = [
    "core",
    "family",
    "tables",
    "decisions",
    "wide",
    "calls",
    "files",
    "commands",
    "small",
    "cluster",
]


def shown(time):
    if time < 0.9995e-3:
        return f"{time * 1e6:.3g} µs"
    return f"{time * 1e3:.3g} ms" if time < 0.9995 else f"{time:.3g} s"


def run(name, target, memory, make):
    race = make()
    race.check(race.ours(), next(iter(race.peers.values()), lambda: None)())
    timed = [(seconds(call), peer) for peer, call in race.peers.items()]
    theirs, peer = min(timed, default=(race.budget, "(budget)"))
    ours, extra = seconds(race.ours), extra_memory(race.ours)
    ratio = theirs / ours
    heavy = memory is not None and extra is not None and extra > memory
    cells = [
        name,
        peer,
        shown(theirs),
        shown(ours),
        f"{ratio:.1f}×",
        f"{target:g}×" + " missed" * (ratio < target),
    ]
    cells.append("" if extra is None else f"{max(extra, 0):.0f}" + " over" * heavy)
    print(f"| {' | '.join(cells)} |", flush=True)
    return ratio


def main(filters):
    warnings.simplefilter("ignore", ss.SkippedRowsWarning)
    for suite in SUITES:
        import_module(f"benchmarks.{suite}")
    packages = ["numpy", "scipy", "numba", "polars", "pandas", "scikit-learn", "duckdb"]
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    print(
        f"Python {platform.python_version()}, {thread_count()} threads, BLAS {', '.join(kernels)}"
    )
    print(", ".join(f"{name} {version(name)}" for name in packages))
    chosen = [c for c in CASES if not filters or any(word in f"{c[0]} {c[1]}" for word in filters)]
    for suite, cases in groupby(chosen, key=lambda case: case[0]):
        print(
            f"\n## {suite}\n\n| work | fastest peer | peer | suffstat | ratio | target | extra MB |"
        )
        print("| --- | --- | ---: | ---: | ---: | ---: | ---: |")
        ratios = [run(*case[1:]) for case in cases]
        print(f"\nGeometric mean: {geometric_mean(ratios):.1f}×")


if __name__ == "__main__":
    main(sys.argv[1:])
