"""An experiment as one HTML page that needs no other file, and runs no script."""

import base64
import html
import os
from collections.abc import Iterable, Sequence

import polars as pl

import suffstat as ss
from suffstat.cli.digest import digest
from suffstat.cli.messages import printable
from suffstat.cli.pictures import rendered
from suffstat.cli.screen import beside_keys, cells_of
from suffstat.decide.findings import key_width

_HEAD = """<!DOCTYPE html>
<html lang="en">
<head>
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy"
 content="default-src 'none'; img-src data:; style-src 'unsafe-inline'">
<style>
body { font: 16px/1.5 system-ui, sans-serif; max-width: 72em; margin: 2em auto; padding: 0 1em;
 color: #111; background: #fff; }
h1 { font-size: 1.5em; }
img { width: 44em; max-width: 100%; }
.warning { border-left: 4px solid #D55E00; background: #FDF1E8; padding: 0.6em 1em; }
.scroll { overflow-x: auto; }
table { border-collapse: collapse; font-size: 0.9em; font-variant-numeric: tabular-nums; }
th, td { padding: 0.3em 0.7em; border-bottom: 1px solid #C8C8C8; text-align: left; }
.result { text-align: right; white-space: nowrap; }
.note { color: #555; font-size: 0.9em; margin: 0.4em 0; }
</style>"""


def _element(tag: str, text: str, style: str = "") -> str:
    """All text reaches the page through here."""
    opening = f'{tag} class="{style}"' if style else tag
    return f"<{opening}>{html.escape(printable(text))}</{tag}>"


def _table(table: pl.DataFrame) -> list[str]:
    keys, (results, _, notes) = key_width(table), digest(table)
    cells = beside_keys(cells_of(table[:, :keys], keys), results)

    def row(tag: str, texts: Iterable[str]) -> str:
        parts = (_element(tag, text, "result" * (j >= keys)) for j, text in enumerate(texts))
        return f"<tr>{''.join(parts)}</tr>"

    return [
        f'<div class="scroll"><table><thead>{row("th", cells)}</thead><tbody>',
        *(row("td", texts) for texts in zip(*cells.values(), strict=True)),
        "</tbody></table></div>",
        *(_element("p", note, "note") for note in notes),
    ]


def _figure(table: pl.DataFrame) -> str:
    try:
        image = rendered("lifts.png", lambda: ss.plot.lifts(table))
    except ss.UndefinedError as error:
        return _element("p", f"There is no figure: {error}.", "note")
    source = f"data:image/png;base64,{base64.b64encode(image).decode()}"
    return f'<img src="{source}" alt="The effects of the table below, each with its interval">'


def page(
    files: Sequence[str],
    cautions: Sequence[str],
    sentences: Sequence[str],
    table: pl.DataFrame,
    level: float,
) -> bytes:
    """The warnings first, then the sentences, the figure and the table."""
    names = ["standard input" if path == "-" else os.path.basename(path) or path for path in files]
    title = f"Experiment: {', '.join(names[:3])}{', ...' * (len(names) > 3)}"
    key = (
        f"In brackets: {100 * level:g}% intervals. A lift is the difference from the control, as a "
        "share of the control's mean. P(better) is the probability of beating the control."
    )
    lines = [
        _HEAD,
        _element("title", title),
        "</head>\n<body>",
        _element("h1", title),
        *(_element("p", f"Warning: {caution}.", "warning") for caution in cautions),
        f"<ul>{''.join(_element('li', sentence) for sentence in sentences)}</ul>",
        _figure(table),
        *_table(table),
        _element("p", key, "note"),
        "</body>\n</html>\n",
    ]
    return "\n".join(lines).encode()
