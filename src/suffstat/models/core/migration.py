"""The content of a model file of an earlier format, brought up to the present one."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from suffstat._types import Array
from suffstat.keys.categories import places, plain, union
from suffstat.keys.key_arguments import key_table
from suffstat.summaries.kernels.row_spread import SPREAD_SIZE
from suffstat.summaries.keyed import KeyedSummary, S

_TOTALS = {"BayesBernoulli": "trials", "BayesPoisson": "exposure"}


def _joined(labels: Sequence[Any]) -> tuple[tuple[Any, ...], Array]:
    """Format 1 kept apart some labels that are now one, such as "b" and "b ". This gives the
    distinct labels in their first order, and where among those each old one goes."""
    distinct = union(map(plain, labels))
    distinct = tuple(distinct[j] for j in dict.fromkeys(places(labels, distinct).tolist()))
    return distinct, places(labels, distinct)


def _with_categories_joined(old: dict[str, Any]) -> dict[str, Any]:
    summary, settings, given = old["summary"], dict(old["settings"]), dict(old["given"])
    labels = summary.get("labels") if summary else settings.get("categories")
    if old["model"] in _TOTALS or not labels:
        return old
    distinct, at = _joined(labels)

    def added(values: Array) -> Array:
        total = np.zeros((*values.shape[:-1], len(distinct)))
        np.add.at(total.T, at, values.T)
        return total

    def joined_dirichlet(parameters: dict[str, Array]) -> dict[str, Array]:
        return {"concentration": added(parameters["concentration"])}

    if summary:
        state = summary["state"]
        state = np.concatenate([state[..., :1], added(state[..., 1:])], axis=-1)
        summary = summary | {"labels": distinct, "state": state}
    if settings.get("categories"):
        settings["categories"] = distinct
    prior = settings.get("prior")
    if isinstance(prior, dict) and len(prior["parameters"]["concentration"]) > 1:
        settings["prior"] = prior | {"parameters": joined_dirichlet(prior["parameters"])}
    for name, x in given.items():  # Probabilities set by hand, or a pooled group's Dirichlets.
        given[name] = added(x) if name == "prob" else joined_dirichlet(x)
    return old | {"summary": summary, "settings": settings, "given": given}


def _summary_from_1(old: dict[str, Any]) -> dict[str, Any]:
    summary, state = dict(old["summary"]), old["summary"]["state"]
    if old["discounted"]:  # By how much is not known, so the faded rows count as whole ones.
        n = state[..., 1:].sum(axis=-1) if "labels" in summary else state[..., 1]
        summary["discounts"] = np.stack([n, n], axis=-1)
    if old["model"] not in _TOTALS:
        return summary
    # With no record of the rows' spread, the models of counts learn it from later rows.
    no_spread = np.zeros((*state.shape[:-1], SPREAD_SIZE))
    state = np.concatenate([state, no_spread], axis=-1)
    return {"state": state, "discounts": summary.get("discounts")}


def _from_1(old: dict[str, Any]) -> dict[str, Any]:
    names, parameters, settings = old["names"], dict(old["given"]), old["settings"]
    roles = [("by", "keys", names["by"])] if names["by"] else []
    for word, name in ("weights", names["weights"]), (_TOTALS.get(old["model"]), names["totals"]):
        if name is not None:
            roles.append((str(word), "numbers", (name,)))
    if "spectrum" in parameters:
        parameters["found_for"] = settings["n_components"], bool(settings["standardize"])
    return old | {
        "columns": names["columns"],
        "roles": roles,
        "reading": None,
        "files": (),
        "parameters": parameters or None,
        "summary": old["summary"] and _summary_from_1(old),
    }


def upgraded(content: dict[str, Any]) -> dict[str, Any]:
    """The fields of the present format. `format` still tells which one was read."""
    return _from_1(_with_categories_joined(content)) if content["format"] == 1 else content


def with_keys_joined(keyed: KeyedSummary[S]) -> KeyedSummary[S]:
    """Groups that format 1 kept apart, but whose keys are now the same, are added."""
    summary, keys, _ = keyed.unsorted
    if keys is None or not len(keys):
        return keyed
    return KeyedSummary.grouped(summary, key_table(keys)).described(keyed.names, keyed.files)
