"""The frame that `watch` returns."""

from collections.abc import Iterable
from typing import Any

import numpy as np
import polars as pl

from suffstat._types import Backend
from suffstat.decide.monitoring.admission import FAR_AHEAD, NO_TIME, NO_VALUE, SEEN
from suffstat.decide.monitoring.incidents import SCORES, score_column
from suffstat.decide.monitoring.status import TOO_EARLY
from suffstat.decide.monitoring.watching import Scored
from suffstat.models.core.result_frames import beside, exported, notes_column, numbers
from suffstat.runtime.polars_pool import rows_of, stacked
from suffstat.runtime.threads import run, slices

SET_ASIDE = "set aside: its time is in the future, or far beyond its series' last row"
_NOTES = {
    FAR_AHEAD: SET_ASIDE,
    SEEN: "skipped: already seen, or older than its series' last row",
    NO_TIME: "the time is missing",
    NO_VALUE: "a value is missing, or it has no trials or exposure",
}
_BLOCK = 1 << 17


def _blocks(part: Scored, below: float | None) -> list[pl.DataFrame]:
    """Most blocks have no gap, and so need no mask of nulls and share one column of notes."""
    original, size = part.readings.original, len(part.verdicts)
    assert original is not None
    no_notes = pl.Series(dtype=pl.String).clear(min(size, _BLOCK))

    def block(rows: slice) -> pl.DataFrame:
        frame, scores, verdicts = original[rows], part.scores[:, rows], part.verdicts[rows]
        if below is not None:
            kept = np.flatnonzero(~(scores[-1] >= below) & (verdicts != SEEN))
            frame, scores, verdicts = (
                rows_of(frame, kept),
                scores.take(kept, axis=1),
                verdicts[kept],
            )
        if (unscored := np.isnan(scores[-1])).any():
            notes = [(verdicts == verdict, note) for verdict, note in _NOTES.items()]
            note = notes_column([*notes, (unscored, TOO_EARLY)], len(verdicts))
            columns = [*map(numbers, scores), note]
        else:
            columns = [*map(pl.Series, scores), no_notes[: len(verdicts)]]
        return beside(frame, dict(zip((*SCORES, "note"), columns, strict=True)))

    return run(block, slices(size, _BLOCK) or [slice(0)])


def scored_frame(parts: Iterable[Scored], below: float | None, backend: Backend) -> Any:
    """With `below`, only the new rows whose tail probability is under it, or that have none."""
    frames = [frame for part in parts for frame in _blocks(part, below)]
    frames = frames or [
        pl.DataFrame(schema={**dict.fromkeys(SCORES, pl.Float64), "note": pl.String})
    ]
    if all(frame.schema == frames[0].schema for frame in frames):
        return exported(stacked(frames), backend)
    return exported(pl.concat(frames, how="diagonal_relaxed"), backend)


def without_set_aside(frame: pl.DataFrame) -> pl.DataFrame:
    """One mistyped time would squeeze a figure's other rows into a line."""
    if "note" not in frame.columns:
        return frame
    is_kept = score_column(frame, "note").cast(pl.String).ne_missing(SET_ASIDE)
    return frame if is_kept.all() else rows_of(frame, np.flatnonzero(is_kept.to_numpy()))
