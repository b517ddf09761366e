"""`suffstat score`: new rows under a saved model, and which of them are alerts."""

from collections.abc import Iterator
from typing import Any, Literal

import suffstat as ss
from suffstat.cli.guards import loaded_model
from suffstat.cli.messages import tell
from suffstat.cli.options import Columns, Results
from suffstat.cli.reading import Reading
from suffstat.cli.report import stream

_COLUMNS, _READING, _RESULTS = Columns(), Reading(), Results()


def _alerts(rows: Any, scores: dict[str, Any], below: float | None, side: str | None) -> Any:
    """A row with no score is never filtered out, since nothing says that it is ordinary."""
    tails = scores.get("tail_probability")
    if tails is None:
        raise ss.InputError("--below and --side need a model that has a density")
    kept = tails < below if below else tails.is_not_null()
    if side is not None:
        if "side" not in scores:
            raise ss.InputError("--side needs a model of one number a row")
        kept &= scores["side"].eq_missing(side)
    return rows.filter(kept | tails.is_null())


def score(
    model: str,
    /,
    *files: str,
    below: float | None = None,
    side: Literal["high", "low"] | None = None,
    level: float | None = None,
    alert_status: int = 0,
    columns: Columns = _COLUMNS,
    reading: Reading = _READING,
    results: Results = _RESULTS,
) -> int:
    """Print each row of the files with its scores, and what a saved model expected of it.

    Parameters
    ----------
    below
        Keep only the rows whose tail probability is below this, and those that have none.
    side
        Keep only the rows that are higher, or lower, than expected.
    level
        The probability inside the expected range: 0.95, or with --below the range of no alert.
    alert_status
        Exit with this status if --below keeps any row.
    """
    if below is not None and not 0 < below <= 1:
        raise ss.InputError(f"--below takes a probability above 0, not {below}")
    if not 0 <= alert_status <= 255 or (alert_status and below is None):
        raise ss.InputError("--alert-status takes a status from 1 to 255, and needs --below")
    if level is None:
        level = min(1 - below, 1 - 1e-15) if below and below < 1 else 0.95
    fitted = loaded_model(model)
    request, unscored, kept = fitted.request(**columns.of(fitted.score_table)), 0, 0

    def frames() -> Iterator[Any]:
        nonlocal unscored, kept
        for rows, scores in fitted.score_frames(reading.files(files), request, level):
            unscored += scores.get("tail_probability", next(iter(scores.values()))).null_count()
            if below or side:
                rows = _alerts(rows, scores, below, side)
            kept += len(rows)
            yield rows

    stream(frames(), [model, *files], results)
    if unscored:
        tell(f"{unscored:,} of the rows have no score; their notes say why")
    return alert_status if kept else 0
