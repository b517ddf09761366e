"""The unknown number that each model of one column learns about."""

from typing import Any

from suffstat.errors import InputError
from suffstat.models.core.conjugate import Conjugate
from suffstat.plot.inputs import column_name, require


def learns_one_number(model: object) -> bool:
    return isinstance(model, Conjugate) and model.family.unknown is not None


def require_one_number(model: Any, figure: str, grouped: bool | None = None) -> None:
    if not learns_one_number(model):
        raise InputError(
            f"{figure} draws a model of one number, such as a BayesNormal or BayesBernoulli or "
            f"BayesPoisson, not a {type(model).__name__}"
        )
    require(model, figure, Conjugate, grouped=grouped)


def described(
    model: Conjugate[Any, Any, Any], parameter: str | None = None, column: str = ""
) -> str:
    name, column = str(parameter or model.family.unknown), column or column_name(model)
    return f"{name} of {column}" if column else name
