"""The commands. Each imports what it needs when it runs, so that --help is quick."""

from dataclasses import asdict, dataclass
from typing import Annotated, Any, Literal

from cyclopts import Parameter

import suffstat as ss
from suffstat.cli.text import tell

_MODELS = {"normal": "BayesNormal", "gaussian": "Gaussian", "dice": "Dice", "pca": "PCA"}
Files = Annotated[str, Parameter(allow_leading_hyphen=False)]


@Parameter(name="*", group="Reading files")
@dataclass(frozen=True, kw_only=True)
class Reading:
    """How to read files.

    Parameters
    ----------
    encoding
        Of text that is not UTF-8: cp1252, cp932, utf-16, ...
    delimiter
        Between cells, if the file leaves doubt.
    decimal
        The decimal mark, if the file leaves doubt.
    header
        The line that holds the column names; 0 if none does.
    """

    encoding: str = "utf-8"
    delimiter: str | None = None
    decimal: Literal[".", ","] | None = None
    header: int | None = None

    def files(self, paths: tuple[str, ...]) -> list[ss.File]:
        if not paths:
            raise ss.InputError("name a file to read, or - for standard input")
        return [ss.File(path, **asdict(self)) for path in paths]


def fit(
    model: Literal["normal", "gaussian", "dice", "pca"],
    /,
    *files: Files,
    column: list[str] | None = None,
    by: list[str] | None = None,
    weights: str | None = None,
    level: float = 0.95,
    components: int | None = None,
    standardize: bool = False,
    format: Literal["table", "csv", "json"] = "table",
    reading: Reading = Reading(),
) -> None:
    """Fit a model to files and print its table.

    Parameters
    ----------
    model
        The model to fit.
    files
        Paths or globs; - is standard input.
    column
        A column to fit. Repeat it for several.
    by
        A column of keys, for one fit a group. Repeat it for several.
    weights
        A column of frequencies.
    level
        The probability inside each interval.
    components
        For pca: how many to keep.
    standardize
        For pca: divide each column by its sd first.
    format
        CSV and JSON keep every row and digit.
    """
    from suffstat.cli.output import write

    settings: dict[str, Any] = (
        {"n_components": components, "standardize": standardize} if model == "pca" else {}
    )
    fitted = getattr(ss, _MODELS[model])(**settings)
    fitted.fit(reading.files(files), columns=column, weights=weights, **({"by": by} if by else {}))
    tell(repr(fitted))
    write([fitted.table(level)], format, len(by or ()))


ALL = (fit,)
