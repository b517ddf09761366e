"""Which group is best, by how much, and what choosing it risks."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, overload

import numpy as np

from suffstat._types import Array, Backend, Notes
from suffstat.decide.arms import Arms, arms_of
from suffstat.decide.quadrature import PLAIN, contest, contrast_quantile
from suffstat.distributions.distribution import quietly
from suffstat.errors import InputError, UndefinedError
from suffstat.models.core.conjugate import Conjugate
from suffstat.models.core.result_frames import exported, results_table
from suffstat.runtime.arguments import checked_level
from suffstat.runtime.threads import run

if TYPE_CHECKING:
    import polars as pl

MOST_ARMS = 500
_CLEAR_OF_ZERO = 1e-3  # The most that a control may have on the far side of zero, for a lift.
_CONTRASTS = ("difference_lower", "difference_upper", "lift", "lift_lower", "lift_upper")


def _contrasts(arms: Arms, control: int, level: float, has_lift: bool) -> Array:
    """The columns of _CONTRASTS, (5, arms)."""
    tail, base = (1 - level) / 2, arms.origin + arms.centres[control]

    @quietly
    def of_arm(arm: int) -> list[float]:
        def quantile(area: float, is_ratio: bool, guess: float, width: float) -> float:
            return contrast_quantile(
                arms.panels, (arm, control), area, arms.axis, arms.origin, is_ratio, guess, width
            )

        if arm == control:
            return [np.nan] * 5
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

    return np.array(run(of_arm, range(len(arms.centres)))).T


def _left_out(model: Conjugate[Any, Any, Any], control: Any) -> Notes:
    """The groups that are not arms. With only a vague prior, each would often pass for the best."""
    assert model.group_keys is not None
    no_key = np.logical_or.reduce([column.is_null().to_numpy() for column in model.group_keys])
    if control is not None:
        no_key[model.position(control)] = False
    empty = (model.n == 0, "no usable rows, so it is left out")
    return [*model.undefined(), empty, (no_key, "its key is missing, so it is left out")]


def _check_comparable(model: object) -> None:
    if not isinstance(model, Conjugate) or model.family.unknown in (None, "precision"):
        raise InputError(
            "compare needs a BayesBernoulli, a BayesPoisson, or a BayesNormal of unknown mean"
        )
    if model.summary.batch_shape in ((), (1,)):
        raise InputError("compare needs two or more groups; fit with by=")
    if (count := len(model.n)) > MOST_ARMS:
        raise InputError(
            f"compare takes at most {MOST_ARMS} groups, not {count:,}; "
            "to rank many, use prior='empirical' and table()"
        )


@overload
def compare(
    model: Conjugate[Any, Any, Any],
    control: Any = ...,
    level: float = ...,
    larger_is_better: bool = ...,
    *,
    backend: Literal["polars"] = ...,
) -> pl.DataFrame: ...
@overload
def compare(
    model: Conjugate[Any, Any, Any],
    control: Any = ...,
    level: float = ...,
    larger_is_better: bool = ...,
    *,
    backend: Backend,
) -> Any: ...
@quietly
def compare(
    model: Conjugate[Any, Any, Any],
    control: Any = None,
    level: float = 0.95,
    larger_is_better: bool = True,
    *,
    backend: Backend = "polars",
) -> Any:
    """A table of the groups of a BayesBernoulli, BayesNormal or BayesPoisson, as arms of a test.

    prob_best: the probability that the arm's rate or mean is the best of all.
    expected_loss: how far it falls short of the best, on average; 0 where it is the best.
    With the key of a `control`, also prob_beats_control, the difference of the means with its
    interval, and the lift: the median and interval of (arm − control) / |control|.
    `level` and `backend` are as in `table`; `larger_is_better` says which way is best.

    >>> import suffstat as ss
    >>> test = ss.BayesBernoulli().fit([30, 45], trials=[200, 200], by=["old", "new"])
    >>> [(arm, round(p, 4)) for arm, p in ss.compare(test)["group", "prob_best"].rows()]
    [('new', 0.9722), ('old', 0.0278)]
    """
    _check_comparable(model)
    level, left_out = checked_level(level), _left_out(model, control)
    usable, index = ~np.logical_or.reduce([where for where, _ in left_out]), 0
    if usable.sum() < 2:
        raise UndefinedError("fewer than two groups have a key, rows and a posterior; see table()")
    if control is not None:
        position = model.position(control)
        for reason in (reason for where, reason in left_out if where[position]):
            raise UndefinedError(f"the control {control!r} cannot be compared with: {reason}")
        index = int(usable[:position].sum())
    belief = model.family.marginal(model.posterior)[usable]
    arms = arms_of(belief, lambda origin: model.family.centre_minus(model, origin)[usable])
    if np.abs(arms.panels.beyond[arms.panels.starts[:-1]] - 1).max() > 1e-8:
        raise UndefinedError(
            "a posterior is too vague to be integrated; add data, or use a firmer prior"
        )
    best, loss, beats = contest(arms.panels, arms.axis, bool(larger_is_better), index)
    columns = {
        "mean": belief.mode if arms.axis == PLAIN else belief.mean,
        "prob_best": best.clip(0, 1),
        "expected_loss": loss.clip(0) if arms.has_mean.all() else np.nan,
    }
    remarks = []
    if not arms.has_mean.all():
        remarks.append(
            "an arm's posterior has no mean (too few rows), so there is no expected loss"
        )
    if control is not None:
        has_lift = arms.axis != PLAIN or belief[index].tail_probability(0.0) < 2 * _CLEAR_OF_ZERO
        blank = np.where(np.arange(len(best)) == index, np.nan, 0.0)
        columns["prob_beats_control"] = beats.clip(0, 1) + blank
        columns["difference"] = arms.centres - arms.centres[index] + blank
        columns |= zip(_CONTRASTS, _contrasts(arms, index, level, has_lift), strict=True)
        if not has_lift:
            remarks.append("the control is not clear of zero, so there is no lift")
    for name, values in columns.items():
        columns[name] = np.full(len(usable), np.nan)
        columns[name][usable] = values
    notes = [*left_out, (np.array(bool(remarks)), "; ".join(remarks))]
    return exported(results_table(model.group_keys, {}, {"n": model.n}, columns, notes), backend)
