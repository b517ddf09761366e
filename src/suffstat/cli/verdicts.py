"""Tables that answer a question, each with the answer in one plain sentence."""

from typing import Any

import numpy as np
import polars as pl

import suffstat as ss
from suffstat.cli import priors
from suffstat.cli.options import Contest
from suffstat.cli.text import printable
from suffstat.models.core.result_frames import beside, numbers


def _chance(probability: float) -> str:
    if probability > 0.9999:
        return "over 99.99%"
    return "under 0.01%" if probability < 1e-4 else f"{100 * probability:.4g}%"


def comparison(model: Any, contest: Contest, level: float) -> tuple[pl.DataFrame, str]:
    keys, control = model.group_keys, contest.control and tuple(contest.control)
    table = ss.compare(model, control, level, not contest.smaller_is_better)
    rows = table.rows()
    at = int(np.nanargmax(table[:, keys.width + 2].to_numpy()))
    name = printable(" ".join(map(str, rows[at][: keys.width])))
    _, _, chance, loss, *rest = rows[at][keys.width :]
    sentence = f"{name} is most likely the best, with probability {_chance(chance)}"
    if control and rest[0] is not None:
        gap = f"{rest[1]:+.3g} ({100 * level:g}% interval {rest[2]:+.3g} to {rest[3]:+.3g})"
        sentence += f"; it differs from the control by {gap}"
    if loss is not None:
        sentence += f"; choosing it loses {loss:.2g} on average"
    return table, f"{sentence}."


def against_null(model: Any, table: pl.DataFrame, text: str) -> tuple[pl.DataFrame, str]:
    """The table with the log Bayes factor, also for a prior ten times weaker and stronger."""
    if not hasattr(model, "log_bayes_factor"):
        raise ss.InputError("--null applies to bernoulli, categorical and poisson")
    null = text if text == "uniform" else priors.numbers(text, "--null")
    if (prior := model.prior) is None:
        raise ss.InputError("--null needs a proper prior; pass --prior")
    labels = (
        {"categories": model.predictive.labels} if isinstance(model, ss.BayesCategorical) else {}
    )
    factors = {}
    for suffix, strength in (("", 1), ("_weaker", 0.1), ("_stronger", 10)):
        scaled = type(prior)(**{name: x * strength for name, x in prior.parameters.items()})
        rescaled = type(model)(**model.settings | {"prior": scaled, **labels}).fit(model.summary)
        factors[f"log_bayes_factor{suffix}"] = rescaled.log_bayes_factor(null)
    sentence = f"The log Bayes factor against {text}"
    if labels:
        sentence += f" over {len(labels['categories'])} categories"
    if model.groups is None:
        stated, weaker, stronger = factors.values()
        sentence += f" is {stated:.6f} ({weaker:.2f} for a prior ten times weaker, "
        sentence += f"{stronger:.2f} for one ten times stronger), and"
    columns = {name: numbers(np.repeat(x, len(table) // np.size(x))) for name, x in factors.items()}
    noted_last = beside(table[:, :-1], columns).hstack(table[:, -1:])
    return noted_last, f"{sentence} is positive where the data speak against it."
