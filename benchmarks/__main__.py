"""Run the benchmarks. Arguments keep only the cases whose module, suite or name has one of them.

Each result is printed and kept. `python -m benchmarks.report` then puts them in the manual.
"""

import gc
import platform
import sys
import time
import traceback
import warnings
from importlib import import_module
from importlib.metadata import version

from threadpoolctl import threadpool_info

import suffstat as ss
from benchmarks import report
from benchmarks.harness import CASES, extra_memory, first_call, seconds
from suffstat.runtime.threads import thread_count

PACKAGES = ["numpy", "scipy", "numba", "polars", "pandas", "scikit-learn", "duckdb", "dask"]

SUITES = [
    "core",
    "family",
    "distributions",
    "tables",
    "decisions",
    "mixtures",
    "experiments",
    "changes",
    "regression",
    "incomplete",
    "monitoring",
    "wide",
    "calls",
    "files",
    "commands",
    "small",
    "cluster",
]


def measured(make):
    race = make()
    result, ours = first_call(race.ours)
    reference, timings = None, {}
    for peer, call in race.peers.items():
        found, timings[peer] = first_call(call)
        reference = found if len(timings) == 1 else reference
    race.check(result, reference)
    result = reference = found = None
    fastest, theirs = None, float("inf")
    for peer in sorted(timings, key=timings.get):
        if (taken := seconds(race.peers[peer], timings[peer], theirs)) < theirs:
            fastest, theirs = peer, taken
    return {
        "peer": fastest,
        "theirs": theirs if fastest else race.budget,
        "ours": seconds(race.ours, ours),
        "extra": extra_memory(race.ours),
        "in_means": race.in_means,
    }


def row_of(case):
    """A case that fails gives a row that says so, and the run goes on."""
    row, start = case._asdict(), time.perf_counter()
    try:
        row |= measured(row.pop("make"))
    except Exception as error:
        traceback.print_exc()
        row["error"] = type(error).__name__
    return row | {"spent": time.perf_counter() - start}


def software():
    kernels = {pool["architecture"] for pool in threadpool_info() if "architecture" in pool}
    return (
        f"Python {platform.python_version()} on {thread_count()} threads, with OpenBLAS on its "
        f"{' and '.join(sorted(kernels))} kernels: "
        + ", ".join(f"{name} {version(name)}" for name in PACKAGES)
    )


def main(words):
    warnings.simplefilter("ignore", ss.SkippedRowsWarning)
    failed = []
    for module in SUITES:
        try:
            import_module(f"benchmarks.{module}")
        except Exception:
            traceback.print_exc()
            failed.append(f"benchmarks.{module} could not be imported")
    gc.freeze()  # Or each collection would go through every object of every library.
    print(versions := software())
    results = report.kept() if words else {}
    rows = {(row["suite"], row["name"]): row for row in results.get("rows", [])}
    cases = [x for x in CASES if any(y in f"{x.module} {x.suite} {x.name}" for y in words or [""])]
    for suite in dict.fromkeys(case.suite for case in cases):
        print(f"\n## {suite}\n\n{report.HEADER}")
        done = []
        for case in (case for case in cases if case.suite == suite):
            done.append(row_of(case))
            rows[suite, case.name] = done[-1]
            print(report.line(done[-1]), flush=True)
            in_order = [rows[x.suite, x.name] for x in CASES if (x.suite, x.name) in rows]
            report.keep({"software": versions, "rows": in_order})
        print(f"\nGeometric mean: {report.mean(done)}, in {sum(x['spent'] for x in done):.0f} s")
        failed += [f"{row['name']}: {row['error']}" for row in done if "error" in row]
    return "\n".join(["\nFailed:", *failed]) if failed else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
