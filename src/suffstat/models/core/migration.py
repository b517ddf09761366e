"""The content of a model file of an earlier format, brought up to the present one."""

from typing import Any

import numpy as np

from suffstat.summaries.kernels.row_spread import SPREAD_SIZE

_TOTALS = {"BayesBernoulli": "trials", "BayesPoisson": "exposure"}


def _summary_from_1(old: dict[str, Any]) -> dict[str, Any]:
    summary, state = dict(old["summary"]), old["summary"]["state"]
    if old["discounted"]:  # By how much is not known, so the faded rows count as whole ones.
        n = state[..., 1:].sum(axis=-1) if "labels" in summary else state[..., 1]
        summary["discounts"] = np.stack([n, n], axis=-1)
    if (
        old["model"] in _TOTALS
    ):  # With no record of the rows' spread, they learn it from later ones.
        no_spread = np.zeros((*state.shape[:-1], SPREAD_SIZE))
        state = np.concatenate([state, no_spread], axis=-1)
        return {"state": state, "discounts": summary.get("discounts")}
    return summary


def _from_1(old: dict[str, Any]) -> dict[str, Any]:
    names, parameters, settings = old["names"], dict(old["given"]), old["settings"]
    roles = [("by", "keys", names["by"])] if names["by"] else []
    for word, name in ("weights", names["weights"]), (_TOTALS.get(old["model"]), names["totals"]):
        if name is not None:
            roles.append((str(word), "numbers", (name,)))
    if "spectrum" in parameters:
        parameters["found_for"] = settings["n_components"], bool(settings["standardize"])
    return old | {
        "format": 2,
        "columns": names["columns"],
        "roles": roles,
        "reading": None,
        "files": (),
        "parameters": parameters or None,
        "summary": old["summary"] and _summary_from_1(old),
    }


def upgraded(content: dict[str, Any]) -> dict[str, Any]:
    return _from_1(content) if content["format"] == 1 else content
