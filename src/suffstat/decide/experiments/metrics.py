"""From the names of metrics and covariates to a table's columns, and to its summary."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

import numpy as np

from suffstat._types import Array
from suffstat.decide.segments import MOST_GROUPS
from suffstat.errors import CellError, InputError, listing
from suffstat.io.batch import Batch
from suffstat.io.request import Request
from suffstat.summaries.kernels.metric_sums import NO_COLUMN, VALUE
from suffstat.summaries.metric_moments import MetricMoments
from suffstat.summaries.names import BY, Name, Names, folded, match

MOST_COVARIATES = 20  # A metric's third moments number about 4/3 of the cube of this.


def columns_of(metric: Name, header: Sequence[Name]) -> tuple[Name, ...]:
    """One column, or a ratio's two. A column whose own name has a slash comes before a ratio."""
    text = str(metric)
    if "/" not in text or folded(text) in map(folded, header):
        return match([metric], header)
    ratios = []
    for slash in (at for at, character in enumerate(text) if character == "/"):
        with suppress(InputError):
            ratios.append(match([text[:slash], text[slash + 1 :]], header))
    if not ratios:
        raise InputError(
            f"{text!r} is neither a column nor a ratio of two; "
            f"the columns are {listing(header, 40)}"
        )
    if len(ratios) > 1:
        readings = " or ".join(f"{above!r} over {below!r}" for above, below in ratios)
        raise InputError(f"{text!r} could be {readings}; rename one of these columns")
    return ratios[0]


def read_column(batch: Batch, position: int, rows: slice) -> Array:
    """Some of a batch's rows of one column, not copied where the source holds them as numbers."""
    assert batch.table is not None
    first = batch.rows.start
    try:
        return batch.table[first + rows.start : first + rows.stop, position : position + 1][:, 0]
    except CellError as error:
        raise CellError(error.problem, error.row - first, position) from None


class MetricRequest(Request):
    """Its `columns` may be ratios. Only a header can tell these from names with a slash."""

    def hints(self) -> list[str]:
        certain = [name for name in self.columns if "/" not in str(name)]
        return Request.hints(self._replace(columns=certain))

    def resolve(
        self,
        header: Sequence[Name],
        n_rows: int | None = None,
        numeric: Sequence[Name] | None = None,
    ) -> Names:
        columns = dict.fromkeys(x for metric in self.columns for x in columns_of(metric, header))
        names = Request.resolve(self._replace(columns=list(columns)), header, n_rows)
        if names.by is None or len(set(names.by)) < len(names.by):
            wanted = match(self.roles[BY], header)
            raise InputError(f"arm= and by= name a column twice: {listing(wanted)}")
        for name in (name for name in names.by if name in columns):
            raise InputError(f"{name!r} names the arms or segments, so it cannot be measured too")
        return names

    def for_array(self) -> Names:
        raise InputError("an experiment needs named columns: a frame, a dict or a file")


class Measures(NamedTuple):
    """What is measured on each unit."""

    metrics: tuple[Name, ...]
    covariates: tuple[Name, ...]
    caps: Mapping[Name, float] = {}  # By metric or by column.

    def check(self) -> None:
        if not self.metrics:
            raise InputError("name at least one metric")
        for word, names in (("metric", self.metrics), ("covariate", self.covariates)):
            if len(set(names)) < len(names):
                raise InputError(f"a {word} is named twice in {listing(names)}")
        if len(self.covariates) > MOST_COVARIATES:
            raise InputError(
                f"at most {MOST_COVARIATES} covariates can be used, not {len(self.covariates):,}; "
                "combine them into one prediction, fitted on earlier data"
            )

    def request(self, keys: Sequence[Name]) -> MetricRequest:
        """For rows of these measures, grouped by `keys`."""
        wanted = [*self.metrics, *self.covariates]
        return MetricRequest(
            "rows", wanted, {BY: list(keys)}, on_host=True, mixed=True, converts=False
        )

    def caps_by_column(self, header: Sequence[Name]) -> dict[Name, float]:
        """The cap of a ratio serves both of its columns."""
        try:
            return {x: cap for name, cap in self.caps.items() for x in columns_of(name, header)}
        except InputError:
            raise InputError(
                f"cap= names {listing(self.caps)}, but the columns in use are {listing(header, 40)}"
            ) from None

    def summarise(self, batch: Batch) -> MetricMoments:
        """With a group for each of the batch's keys."""
        header, keys = batch.names.columns, batch.keys
        assert header is not None
        assert keys is not None
        if len(keys.labels) > MOST_GROUPS:  # Integer keys may have left most labels unused.
            used, ids = np.unique(keys.ids, return_inverse=True)
            if len(used) > MOST_GROUPS:
                raise InputError(
                    f"there are over {MOST_GROUPS:,} different values of "
                    f"{listing(keys.labels.columns)}, too many for arms and segments"
                )
            keys = keys._replace(ids=ids, low=0, labels=keys.labels[used.astype(int) - keys.low])
            batch.roles = {**batch.roles, BY: keys}
        metrics = np.full((len(self.metrics), 2), NO_COLUMN)
        for row, metric in zip(metrics, self.metrics, strict=True):
            columns = columns_of(metric, header)
            row[: len(columns)] = list(map(header.index, columns))
        covariates = np.array([header.index(x) for x in match(self.covariates, header)], np.int64)
        for column in np.intersect1d(covariates, metrics[:, VALUE]):
            raise InputError(
                f"{header[column]!r} is measured by a metric, "
                "but a covariate must be known before the experiment"
            )
        given = self.caps_by_column(header)
        caps = np.array([given.get(name, np.inf) for name in header])
        return MetricMoments.gather(partial(read_column, batch), keys, metrics, covariates, caps)
