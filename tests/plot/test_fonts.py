"""Names in other scripts. The tests make their own font, and hide those that are installed."""

import io
import warnings

import matplotlib
import polars as pl
import pytest
from fontTools.fontBuilder import FontBuilder
from fontTools.pens.ttGlyphPen import TTGlyphPen
from matplotlib import font_manager
from plot.drawing import NUMBERS
from plot.drawing import tidy as tidy

import suffstat as ss
from suffstat.plot import fonts

FRAME = pl.DataFrame({"気温": NUMBERS[:20], "湿度": NUMBERS[20:40], "都市": ["東京", "大阪"] * 10})
FIGURES = {
    "intervals": lambda: ss.BayesNormal().fit(FRAME, columns="気温", by="都市").plot(),
    "ellipses": lambda: ss.Gaussian().fit(FRAME, by="都市").plot(),
    "bars": lambda: ss.plot.bars(ss.Dice().fit(FRAME["都市"])),
    "scores": lambda: ss.plot.scores(ss.PCA().fit(FRAME[:, :2]), FRAME),
}


@pytest.fixture
def installed(monkeypatch):
    """The paths of the system's fonts, which Matplotlib has not listed yet."""
    manager, paths = font_manager.fontManager, []
    own = [x for x in manager.ttflist if x.fname.startswith(matplotlib.get_data_path())]
    monkeypatch.setattr(manager, "ttflist", own)
    monkeypatch.setattr(font_manager, "findSystemFonts", lambda: paths)
    fonts._families_for.cache_clear()
    yield paths
    fonts._families_for.cache_clear()


def write_font(path, characters):
    pen, builder = TTGlyphPen(None), FontBuilder(1000)
    pen.moveTo((0, 0))
    pen.lineTo((0, 700))
    pen.lineTo((700, 0))
    pen.closePath()
    builder.setupGlyphOrder(names := [".notdef", "wedge"])
    builder.setupCharacterMap(dict.fromkeys(map(ord, characters), "wedge"))
    builder.setupGlyf(dict.fromkeys(names, pen.glyph()))
    builder.setupHorizontalMetrics(dict.fromkeys(names, (800, 0)))
    builder.setupHorizontalHeader(ascent=800, descent=-200)
    builder.setupNameTable({"familyName": "Wedges", "styleName": "Regular", "psName": "Wedges"})
    builder.setupOS2(usWeightClass=400)
    builder.setupPost()
    builder.save(path)
    return str(path)


def drawn_and_saved(name):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        FIGURES[name]().savefig(svg := io.StringIO(), format="svg")
    return svg.getvalue(), [str(warning.message) for warning in caught]


@pytest.mark.parametrize("name", FIGURES)
def test_an_installed_font_is_used(name, installed, tmp_path):
    (broken := tmp_path / "broken.ttf").write_text("no font")
    installed += [str(broken), write_font(tmp_path / "wedges.ttf", "気温湿度都市東京大阪")]
    svg, told = drawn_and_saved(name)
    assert ("#Wedges-" in svg, "LastResort" in svg, told) == (True, False, [])


@pytest.mark.usefixtures("installed")
@pytest.mark.parametrize("name", FIGURES)
def test_without_one_there_is_one_message(name):
    first, *others = drawn_and_saved(name)[1]
    assert first.startswith("no installed font can show")
    assert others == [] or matplotlib.__version_info__ < (3, 11)
