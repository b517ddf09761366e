"""--prior, and the other options that hold numbers or lists: parsed, never evaluated."""

import ast
import inspect
import warnings
from typing import Any

import suffstat as ss
from suffstat._homes import HOMES

_FAMILIES = [name for name, home in HOMES.items() if "distributions." in home and name[0].isupper()]
_LONGEST = 100_000


def _parsed(text: str, option: str) -> ast.expr:
    try:
        with warnings.catch_warnings(action="ignore"):
            return ast.parse(text.strip() if len(text) <= _LONGEST else "", mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError):
        raise ss.InputError(f"cannot read {option} {text[:80]!r}") from None


def _numbers(node: ast.expr, option: str) -> Any:
    match node:
        case ast.List(items) | ast.Tuple(items):
            return [_numbers(item, option) for item in items]
        case ast.Constant(int() | float() as value) if not isinstance(value, bool):
            return value
        case ast.UnaryOp(ast.USub() | ast.UAdd() as sign, ast.Constant(int() | float() as value)):
            return -value if isinstance(sign, ast.USub) else value
    raise ss.InputError(f"{option} takes only numbers and lists of numbers")


def numbers(text: str, option: str) -> Any:
    """A number, or nested lists of them."""
    return _numbers(_parsed(text, option), option)


def prior(text: str) -> Any:
    """beta(alpha=2, beta=8), or gamma.from_interval(3, 8), as a distribution."""
    if (word := text.strip().lower()) in ("empirical", "ridge"):
        return word
    head, bracket, rest = text.partition("(")
    family, _, method = head.strip().lower().replace("-", "_").partition(".")
    call = _parsed(f"call{bracket}{rest}", "--prior")
    known = {name.lower(): name for name in _FAMILIES}
    if (
        (name := known.get(family.replace("_", ""))) is None
        or not isinstance(call, ast.Call)
        or not isinstance(call.func, ast.Name)
    ):
        raise ss.InputError(
            f"--prior must look like 'beta(alpha=2,beta=8)', with one of {', '.join(known)}"
        )
    build = getattr(ss, name)
    if method:
        if not method.startswith("from_") or not hasattr(build, method):
            raise ss.InputError(f"a {name} has no {method!r}")
        build = getattr(build, method)
    arguments = [_numbers(node, "--prior") for node in call.args]
    keywords = {str(item.arg): _numbers(item.value, "--prior") for item in call.keywords}
    signature = inspect.signature(build)
    try:
        if len(keywords) < len(call.keywords):
            raise TypeError("a name is repeated")
        signature.bind(*arguments, **keywords)
    except TypeError as error:
        takes = ", ".join(f"{word}=" for word in signature.parameters)
        raise ss.InputError(f"--prior {head.strip()} takes {takes}: {error}") from None
    return build(*arguments, **keywords)
