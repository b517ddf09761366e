"""Drawing a scalar distribution, and the histogram that it is judged against."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from scipy import special

from suffstat._types import Array
from suffstat.distributions.discrete import Discrete
from suffstat.distributions.distribution import quietly
from suffstat.plot.canvas import BLUE, PALE, Entry, number_axis
from suffstat.plot.inputs import percent
from suffstat.plot.spans import Span, frame, span, support, union

_POINTS = 300
_MOST_COUNTS = 80  # More whole numbers than this are drawn as a curve, and binned together.
_AREAS = special.expit(np.linspace(-9, 9, 181))


class Drawn(NamedTuple):
    artist: Artist
    height: float  # What the vertical axis must reach.


def _few_counts(distribution: Any, window: Span) -> bool:
    return isinstance(distribution, Discrete) and window.width <= _MOST_COUNTS


@quietly
def _points(distribution: Any, window: Span) -> Array:
    """Even over the window, and closer wherever the probability is."""
    parts = [np.linspace(*window, _POINTS), np.linspace(*span(distribution), _POINTS)]
    if isinstance(distribution, Discrete):
        x = np.unique(np.round(np.concatenate(parts)))
    else:
        x = np.unique(np.concatenate([*parts, distribution.quantile(_AREAS)]))
    low, high = window.within(support(distribution))
    return x[(x >= low) & (x <= high)]


def _height(distribution: Any, window: Span, density: Array) -> float:
    """The peak; or, if an edge is infinite, the density a little way in from it."""
    if distribution.batch_shape or not np.isinf(distribution.pdf([0.0, 1.0])).any():
        return float(density.max(initial=0))
    inner = np.linspace(*span(distribution), 67)[1:-1]
    return float(distribution.pdf(np.r_[inner, np.linspace(*window, 67)[1:-1]]).max())


def curve(
    ax: Axes,
    distribution: Any,
    window: Span,
    colour: str = BLUE,
    *,
    shares: Array | None = None,
    **style: Any,
) -> Drawn:
    """The density or the masses. With `shares`, those of that mixture of a batch."""
    x = _points(distribution, window)
    y = distribution.pdf(x) if shares is None else distribution.pdf(x[:, None]) @ shares
    height = _height(distribution, window, y)
    kept = y <= 1e6 * height  # Far beyond the panel, a renderer's coordinates overflow.
    if _few_counts(distribution, window):
        ax.vlines(x, 0, y, color=colour, linewidth=1)
        style |= {"marker": "o", "markersize": 4, "linestyle": "none"}
    (line,) = ax.plot(x[kept], y[kept], color=colour, **style)
    return Drawn(line, height)


def shade(ax: Axes, distribution: Any, window: Span, level: float, colour: str = BLUE) -> Entry:
    """Fill the equal-tailed interval under the curve."""
    interval = Span(*distribution.interval(level))
    low, high = interval.within(window)
    x = _points(distribution, window)
    x = np.unique(np.r_[low, x[(x > low) & (x < high)], high])
    y = distribution.pdf(x)
    style: dict[str, Any] = {"color": colour, "alpha": 0.25, "linewidth": 0}
    artist: Artist
    if _few_counts(distribution, window):
        artist = ax.stairs(y, np.r_[x - 0.5, high + 0.5], fill=True, **style)
    else:
        artist = ax.fill_between(x, np.minimum(y, 10 * _height(distribution, window, y)), **style)
    size = max(abs(low), abs(high)) / (high - low) if high > low else 1
    digits = min(3 + int(np.log10(max(size, 1)) + 0.5), 17)
    ends = (f"{float(f'{end:.{digits}g}'):.{max(digits, 12)}g}" for end in interval)
    return artist, f"{percent(level)} interval: {' to '.join(ends)}"


def data_span(values: Array, wanted: Span) -> Span:
    """`wanted` and the data, short of any outliers that would squash the rest."""
    bulk = union([wanted, Span(*np.quantile(values, [0.01, 0.99]))])
    return frame(bulk, union([bulk, Span(values.min(), values.max())]))


def histogram(
    ax: Axes, values: Array, weights: Array, window: Span, whole: bool, colour: str = PALE
) -> Drawn:
    """On the scale of a density, in which the rows outside the window count too."""
    if whole:
        step = np.ceil((window.width + 1) / (_MOST_COUNTS + 1))
        edges = window.low - 0.5 + step * np.arange(np.ceil((window.width + 1) / step) + 1)
    else:
        spread = np.ptp(np.quantile(values, [0.25, 0.75])) or window.width / 10
        wanted = window.width / spread * np.cbrt(len(values)) / 1.5
        edges = np.linspace(*window, int(np.clip(wanted, 12, 120)) + 1)
    density = np.histogram(values, edges, weights=weights)[0] / weights.sum() / np.diff(edges)
    alpha = 1 if colour == PALE else 0.25
    artist = ax.stairs(density, edges, fill=True, color=colour, alpha=alpha, zorder=0.5)
    return Drawn(artist, density.max())


def finish(ax: Axes, window: Span, drawn: Iterable[Drawn], label: str, whole: bool = False) -> None:
    """Set the limits and the labels of a panel of curves."""
    margin = max(0.6 * whole, 0.02 * window.width)
    ax.set_xlim(window.low - margin, window.high + margin)
    ax.set_ylim(0, 1.15 * max(each.height for each in drawn) or 1)
    number_axis(ax.xaxis, label, whole)
    number_axis(ax.yaxis, "probability" if whole else "density")


def beyond(distribution: Any, window: Span, name: str = "probability") -> str:
    """A note, if much of the probability is out of the picture."""
    below = window.low - isinstance(distribution, Discrete)
    share = float(distribution.cdf(below) + distribution.sf(window.high))
    if share < 0.02:
        return ""
    return f"{'over 99%' if share > 0.99 else f'{share:.0%}'} of the {name} is off the axis"


def rows_beyond(values: Array, window: Span) -> str:
    count = np.count_nonzero((values < window.low) | (values > window.high))
    return f"{count:,} of {len(values):,} rows off the axis" if count else ""
