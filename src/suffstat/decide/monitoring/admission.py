"""Which rows are new, so that a retried job or a growing log counts nothing twice.

A series keeps no rows, only its last time and a checksum of the rows at that time. An earlier row
has been seen. Rows at the last time have been seen if the call also has earlier rows of the
series, or if their checksum is the one that was kept.
"""

from math import isnan

import numpy as np

from suffstat._types import Array
from suffstat.decide.monitoring import time_gaps
from suffstat.decide.monitoring.time_gaps import Limits, note_gap, sets_aside
from suffstat.runtime.compiling import kernel, loop_step

NEW, SEEN, NO_TIME, NO_VALUE, FAR_AHEAD = range(5)

LEDGER = np.dtype(
    [
        ("time", "f8"),  # Of the last row that was learned.
        ("ties", "f8"),  # The number of rows at that time.
        ("checksum", "f8"),
        ("call_ties", "f8"),  # The same, for those of them that came in the last call.
        ("call_checksum", "f8"),
        ("n_missing", "f8"),
        ("n_skipped", "f8"),
        *time_gaps.FIELDS,
    ]
)
# What one call has met of a series so far.
PROGRESS = np.dtype(
    [
        ("is_met", "?"),
        ("has_older", "?"),  # Whether it had a row from before `boundary`.
        ("is_decided", "?"),
        ("repeats", "i4"),  # How many more rows at `boundary` are to be skipped.
        ("boundary", "f8"),  # The series' last time before the call.
        ("latest", "f8"),
    ],
    align=True,
)


@loop_step
def _checksum(value: float, total: float) -> float:
    """Of 24 bits, so that a sum of them is exact in any order."""
    bits = np.float64(value + 0.0).view(np.uint64) + np.uint64(3) * np.float64(total).view(
        np.uint64
    )
    for _ in range(2):
        bits = (bits ^ (bits >> np.uint64(32))) * np.uint64(0x9E3779B97F4A7C15)
    return float(bits >> np.uint64(40))


@kernel
def survey(series: Array, times: Array, progress: Array) -> int:
    """How many rows are at their series' boundary; or −1 if some series goes back in time."""
    at_boundary = 0
    for row in range(len(times)):
        met, time = progress[series[row]], times[row]
        if time < met["latest"]:
            return -1
        if time <= met["boundary"]:
            at_boundary += time == met["boundary"]
            met["has_older"] |= time < met["boundary"]
        if not isnan(time):
            met["latest"] = time
    return at_boundary


@kernel
def find_repeats(
    series: Array, values: Array, totals: Array, ledger: Array, progress: Array
) -> None:
    """Decide how many of the rows at the boundary, given a series at a time, have been seen."""
    start = 0
    while start < len(series):
        kept, met = ledger[series[start]], progress[series[start]]
        count, checksum, repeats = 0, 0.0, 0
        while start + count < len(series) and series[start + count] == series[start]:
            checksum += _checksum(values[start + count], totals[start + count])
            count += 1
            if count == kept["ties"] and checksum == kept["checksum"]:
                repeats = count
        if met["has_older"]:
            repeats = int(kept["ties"])
        elif count == kept["call_ties"] and checksum == kept["call_checksum"]:
            repeats = count
        if count > repeats:
            kept["call_ties"] = kept["call_checksum"] = 0
        met["repeats"], met["is_decided"] = repeats, True
        start += count


@kernel
def admit(
    series: Array,
    times: Array,
    values: Array,
    totals: Array,
    ledger: Array,
    progress: Array,
    limits: Limits,
) -> Array:
    """What each row is, once it is entered in the ledger. `totals` may be empty, for ones."""
    verdicts = np.zeros(len(times), np.uint8)
    for row in range(len(times)):
        kept, met, time = ledger[series[row]], progress[series[row]], times[row]
        total = totals[row] if len(totals) else 1.0
        if time < kept["time"]:
            verdicts[row] = SEEN
            kept["n_skipped"] += 1
        elif isnan(time) or isnan(values[row]) or not total > 0:
            verdicts[row] = NO_TIME if isnan(time) else NO_VALUE
            kept["n_missing"] += 1
        elif time > kept["time"] and sets_aside(kept, time, limits):
            verdicts[row] = FAR_AHEAD
            kept["n_missing"] += 1
        elif time > kept["time"]:
            note_gap(kept, time)
            kept["time"], kept["ties"], kept["call_ties"] = time, 1, 1
            kept["checksum"] = kept["call_checksum"] = _checksum(values[row], total)
        elif met["repeats"] > 0 and time == met["boundary"]:
            verdicts[row] = SEEN
            kept["n_skipped"] += 1
            met["repeats"] -= 1
        else:
            checksum = _checksum(values[row], total)
            kept["ties"] += 1
            kept["call_ties"] += 1
            kept["checksum"] += checksum
            kept["call_checksum"] += checksum
    return verdicts
