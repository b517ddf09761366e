"""The commands that only models of several Normal columns have."""

import suffstat as ss
from suffstat.cli.options import Columns, Results
from suffstat.cli.reading import Reading
from suffstat.cli.report import stream

_COLUMNS, _READING, _RESULTS = Columns(), Reading(), Results()


def impute(
    model: str,
    /,
    *files: str,
    columns: Columns = _COLUMNS,
    reading: Reading = _READING,
    results: Results = _RESULTS,
) -> None:
    """Print each row of the files with its gaps filled under a saved model."""
    from suffstat.models.core.filling import Filling

    fitted = ss.load(model)
    if not isinstance(fitted, Filling):
        raise ss.InputError(
            f"a {type(fitted).__name__} cannot fill gaps; fit a gaussian with --missing em"
        )
    wanted = columns.of(fitted.impute_frames)
    stream(fitted.impute_frames(reading.files(files), **wanted), [model, *files], results)


def distance(first: str, second: str, /, *, results: Results = _RESULTS) -> None:
    """Print the Fréchet distance of two saved Gaussians, their KL divergences and entropies."""
    from suffstat.models.core.distances import distance_table

    stream(iter([distance_table(ss.load(first), ss.load(second))]), [first, second], results)


ALL = (impute, distance)
