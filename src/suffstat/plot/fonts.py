"""Fonts for names and keys in scripts that Matplotlib's own font lacks, such as Japanese."""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache, wraps
from typing import ParamSpec

from matplotlib import font_manager
from matplotlib.figure import Figure
from matplotlib.font_manager import FontProperties, fontManager
from matplotlib.text import Text

from suffstat.errors import listing, warn

Arguments = ParamSpec("Arguments")

# Matplotlib's boxes, from its version 3.11. Named outright, they raise no warning a character.
_BOXES = "Last Resort High-Efficiency"
_is_sans_serif = re.compile(r"sans|gothic|hei|pingfang|meiryo", re.IGNORECASE).search


def _file_of(family: str) -> str:
    return fontManager.findfont(FontProperties(family=[family]), fallback_to_default=False)


def _lacking(family: str, characters: frozenset[str]) -> frozenset[str]:
    try:
        font = font_manager.get_font(_file_of(family))
    except (OSError, RuntimeError, ValueError):  # It is not installed, or cannot be read.
        return characters
    return frozenset(x for x in characters if not font.get_char_index(ord(x)))


def _known() -> list[str]:
    """The upright families that Matplotlib knows, those that match its own font first."""
    fonts = (x for x in fontManager.ttflist if x.style == "normal" and x.weight in (400, "normal"))
    names = dict.fromkeys(x.name for x in fonts if not re.search("Last ?Resort|Emoji", x.name))
    return sorted(names, key=lambda name: ("Mono" in name, not _is_sans_serif(name)))


def _installed() -> Iterator[str]:
    """Matplotlib lists the fonts once and for all, so it misses any installed since."""
    yield from (known := _known())
    listed = {os.path.realpath(font.fname) for font in fontManager.ttflist}
    for path in sorted({*map(os.path.realpath, font_manager.findSystemFonts())} - listed):
        with suppress(OSError, RuntimeError, ValueError):
            fontManager.addfont(path)
    yield from (name for name in _known() if name not in known)


@cache
def _families_for(characters: frozenset[str]) -> tuple[list[str], frozenset[str]]:
    """Families that have these characters between them, and the characters that none has."""
    families = []
    for family in _installed():
        if (rest := _lacking(family, characters)) != characters:
            families.append(family)
        if not (characters := rest):
            break
    return families, characters


def add_fonts(figure: Figure) -> None:
    """Give each text that its own fonts cannot show those installed ones that can."""
    wanting: dict[Text, frozenset[str]] = {}
    for text in figure.findobj(Text):
        lacking = frozenset(x for x in text.get_text() if x.isprintable() and not x.isascii())
        for family in text.get_fontfamily() if lacking else ():
            lacking = _lacking(family, lacking)
        if lacking and _BOXES not in text.get_fontfamily():  # Else an earlier call has told of it.
            wanting[text] = lacking
    if not wanting:
        return
    families, missing = _families_for(frozenset().union(*wanting.values()))
    boxes = [_BOXES] if missing and _BOXES in fontManager.get_font_names() else []
    for text in wanting:
        text.set_fontfamily([*text.get_fontfamily(), *families, *boxes])
    if unshown := [text.get_text() for text, lacking in wanting.items() if lacking & missing]:
        warn(
            f"no installed font can show {listing(dict.fromkeys(unshown), 3)}; install one for "
            "that script, such as Noto Sans CJK for Chinese, Japanese and Korean",
            UserWarning,
        )


def with_fonts(draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    @wraps(draw)
    def drawn(*arguments: Arguments.args, **options: Arguments.kwargs) -> Figure:
        add_fonts(figure := draw(*arguments, **options))
        return figure

    return drawn
