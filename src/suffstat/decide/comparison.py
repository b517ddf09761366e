"""Which group is best, by how much, and what choosing it risks."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from suffstat._types import Array, Backend
from suffstat.decide.arms import Arms, of_posteriors
from suffstat.decide.quadrature import PLAIN, contest, contrast_quantile, smaller_tail
from suffstat.decide.segments import NO_KEY, Comparison, Layout, compare_each, listed_names
from suffstat.distributions.distribution import quietly
from suffstat.errors import InputError, UndefinedError
from suffstat.models.core.conjugate import Conjugate
from suffstat.models.core.family import centre
from suffstat.models.core.result_frames import exported, results_table
from suffstat.runtime.arguments import checked_level
from suffstat.runtime.threads import run

if TYPE_CHECKING:
    import polars as pl

CLEAR_OF_ZERO = 1e-3  # The most that a control may have on the far side of zero, for a lift.
NO_LIFT = "the control is not clear of zero, so there is no lift"
_CONTRASTS = ("difference_lower", "difference_upper", "lift", "lift_lower", "lift_upper")
OF_EVERY_ARM = ("prob_best", "expected_loss")
AGAINST_CONTROL = ("prob_beats_control", "difference", *_CONTRASTS)


def _contrasts(arms: Arms, control: int, level: float, has_lift: bool) -> Array:
    """The columns of _CONTRASTS, (5, arms)."""
    tail, base = (1 - level) / 2, arms.origin + arms.centres[control]

    @quietly
    def of_arm(arm: int) -> list[float]:
        def quantile(area: float, is_ratio: bool, guess: float, width: float) -> float:
            return contrast_quantile(
                arms.panels, (arm, control), area, arms.axis, arms.origin, is_ratio, guess, width
            )

        pair = [arm, control]
        gap, spread = arms.centres[arm] - arms.centres[control], np.hypot(*arms.spreads[pair])
        differences = [quantile(area, False, gap, spread) for area in (tail, 1 - tail)]
        if not has_lift:
            return differences + [np.nan] * 3
        areas = (0.5, tail, 1 - tail)
        if arms.axis == PLAIN:
            guess, width = gap / base, spread / abs(base)
            # Lift is over the control's size, so for a negative control the ratio's ends swap.
            sign = 1.0 if base > 0 else -1.0
            areas = areas if base > 0 else (0.5, 1 - tail, tail)
            return differences + [sign * quantile(area, True, guess, width) for area in areas]
        guess = np.log(arms.centres[arm] / base)
        width = np.hypot(*(arms.spreads / arms.centres)[pair])
        return differences + [np.expm1(quantile(area, True, guess, width)) for area in areas]

    others = [arm for arm in range(len(arms.centres)) if arm != control]
    return np.insert(np.array(run(of_arm, others)), control, np.nan, axis=0).T


@quietly
def compare_arms(
    arms: Arms, control: int | None, level: float, larger_is_better: bool
) -> Comparison:
    """The columns OF_EVERY_ARM and, given the position of a `control`, those AGAINST_CONTROL."""
    if not np.abs(arms.panels.beyond[arms.panels.starts[:-1]] - 1).max() <= 1e-8:
        raise UndefinedError(
            "a posterior is too vague to be integrated; add data, or use a firmer prior"
        )
    best, loss, beats = contest(arms.panels, arms.axis, bool(larger_is_better), control or 0)
    columns, remarks = {"prob_best": best.clip(0, 1)}, []
    if arms.has_mean.all():
        columns["expected_loss"] = loss.clip(0)
    else:
        remarks.append(
            "an arm's posterior has no mean (too few rows), so there is no expected loss"
        )
    if control is not None:
        has_lift = (
            arms.axis != PLAIN or smaller_tail(arms.panels, control, -arms.origin) < CLEAR_OF_ZERO
        )
        blank = np.where(np.arange(len(best)) == control, np.nan, 0.0)
        columns["prob_beats_control"] = beats.clip(0, 1) + blank
        columns["difference"] = arms.centres - arms.centres[control] + blank
        columns |= zip(_CONTRASTS, _contrasts(arms, control, level, has_lift), strict=True)
        if not has_lift:
            remarks.append(NO_LIFT)
    return Comparison(columns, "; ".join(remarks))


def _check_comparable(model: object) -> None:
    if not isinstance(model, Conjugate) or model.family.unknown in (None, "precision"):
        raise InputError(
            "compare needs a BayesBernoulli, a BayesPoisson, or a BayesNormal of unknown mean"
        )
    if model.summary.batch_shape in ((), (1,)):
        raise InputError("compare needs two or more groups; fit with by=")


@overload
def compare(
    model: Conjugate[Any, Any, Any],
    control: Any = ...,
    level: float = ...,
    larger_is_better: bool = ...,
    *,
    within: str | Sequence[str] | None = ...,
    backend: Literal["polars"] = ...,
) -> pl.DataFrame: ...
@overload
def compare(
    model: Conjugate[Any, Any, Any],
    control: Any = ...,
    level: float = ...,
    larger_is_better: bool = ...,
    *,
    within: str | Sequence[str] | None = ...,
    backend: Backend,
) -> Any: ...
@quietly
def compare(
    model: Conjugate[Any, Any, Any],
    control: Any = None,
    level: float = 0.95,
    larger_is_better: bool = True,
    *,
    within: str | Sequence[str] | None = None,
    backend: Backend = "polars",
) -> Any:
    """The groups of a BayesBernoulli, BayesNormal or BayesPoisson `model`, as arms of a test.

    prob_best: the probability that the arm's rate or mean is the best of all.
    expected_loss: how far it falls short of the best, on average; 0 where it is the best.
    With the key of a `control`, also prob_beats_control, the difference of the means with its
    interval, and the lift: the median and interval of (arm − control) / |control|.
    `level` and `backend` are as in `table`; `larger_is_better` says which way is best.
    `within` names the keys of segments. The arms, which the other keys name, are then compared
    within each segment, against that segment's own control.

    >>> import suffstat as ss
    >>> test = ss.BayesBernoulli().fit([30, 45], trials=[200, 200], by=["old", "new"])
    >>> [(arm, round(p, 4)) for arm, p in ss.compare(test)["group", "prob_best"].rows()]
    [('new', 0.9722), ('old', 0.0278)]
    """
    _check_comparable(model)
    assert model.keyed is not None
    level = checked_level(level)
    segment_names = listed_names(within, "within")
    layout = Layout.of(model.keyed, segment_names)
    layout.check_size("to rank many, use prior='empirical' and table()")
    if control is not None:
        layout = layout._replace(control=layout.position(control))
    # With only a vague prior, each of these would often pass for the best.
    left_out = [
        *model.undefined(),
        (model.n == 0, "no usable rows, so it is left out"),
        (~layout.is_arm[layout.arm], NO_KEY),
    ]
    usable = ~np.logical_or.reduce([where for where, _ in left_out])
    beliefs = model.family.marginal(model.posterior)

    def compare_segment(members: Array, control: int | None) -> Comparison:
        arms = of_posteriors(
            beliefs[members], lambda origin: model.family.centre_minus(model, origin)[members]
        )
        return compare_arms(arms, control, level, larger_is_better)

    names = OF_EVERY_ARM + AGAINST_CONTROL * (control is not None)
    columns, remarks = compare_each(layout, usable, names, compare_segment)
    if not segment_names:
        if usable.sum() < 2:
            raise UndefinedError(
                "fewer than two groups have a key, rows and a posterior; see table()"
            )
        for reason in (why for where, why in left_out if where[layout.arm == layout.control].any()):
            raise UndefinedError(f"the control {control!r} cannot be compared with: {reason}")
        if np.isnan(columns["prob_best"]).all():
            raise UndefinedError(remarks[0][1])
    columns = {"mean": np.where(usable, centre(beliefs), np.nan), **columns}
    table = results_table(model.group_keys, {}, {"n": model.n}, columns, left_out + remarks)
    return exported(table, backend)
