"""The cells and numbers that we find, against Python's own csv and float."""

import csv
import io
from fractions import Fraction

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from suffstat.io.files.text.pieces import Piece

MARGIN = "x" * 70  # Cells at the two ends of a text are left to Polars.
FIRST = np.zeros(1, np.uint32)


def decimals(cells, mark=".", end="\n"):
    text = end.join([MARGIN, *cells, MARGIN, ""])
    values, unread, _ = Piece(text.encode(), ";", 1).decimals(FIRST, mark)
    return values[1:-1], (unread[1:-1] - 1).tolist()


@pytest.mark.parametrize(("mark", "end"), [(".", "\n"), (",", "\r\n")])
def test_decimals_of_every_length_are_rounded_as_python_rounds_them(mark, end):
    rng, cells = np.random.default_rng(0), []
    for digits in range(1, 20):
        for before in range(min(digits, 15) + 1):
            for row in rng.integers(48, 58, (300, digits), dtype=np.uint8):
                text = row.tobytes().decode()
                cells.append(f"{'-' * (row[-1] % 2)}{text[:before]}.{text[before:]}")
        cells += ["9" * digits, "0" * digits] * (digits < 16)
    values, unread = decimals([cell.replace(".", mark) for cell in cells], mark, end)
    assert unread == []
    assert values.tobytes() == np.array([float(cell) for cell in cells]).tobytes()


def test_decimals_at_and_beside_a_tie():
    rng, cells = np.random.default_rng(0), []
    for low in 10 ** np.r_[rng.uniform(0, 15, 20_000), rng.uniform(14.8, 15, 2000)]:
        tie = (Fraction(low) + Fraction(np.nextafter(low, np.inf))) / 2
        before = len(str(int(low)))
        scaled = int(tie * 10 ** (19 - before))
        cells += [f"{str(n)[:before]}.{str(n)[before:]}" for n in (scaled - 1, scaled, scaled + 1)]
    values, unread = decimals(cells)
    assert (unread, values.tolist()) == ([], [float(cell) for cell in cells])


def test_what_is_not_a_plain_decimal_is_left_unread():
    cells = ["-", ".", "-.", "1.2.3", "1,5", "1e5", "+1", "--1", "1-", " 1", "1 ", "١", "1/", "1:"]
    cells += ["9" * 16, "0." + "1" * 19, "1" * 63, "1" * 64, "1" * 65, '"1"']
    assert decimals(cells)[1] == list(range(len(cells)))
    assert decimals(["1.5", "15", "1,5"], mark=None)[1] == [0, 2]


CELLS = st.text('ab ,"\né5', max_size=40).filter(lambda cell: not cell.startswith(" "))


@settings(max_examples=300)
@given(
    st.lists(st.tuples(st.just("row"), CELLS, CELLS), max_size=12),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    st.sampled_from(["\n", "\r\n"]),
    st.integers(0, 40),
)
def test_cells_are_those_that_python_wrote(rows, quoting, end, cut):
    out, sizes = io.StringIO(), [0]
    writer = csv.writer(out, quoting=quoting, lineterminator=end)
    for row in rows:
        writer.writerow(row)
        sizes.append(len(out.getvalue().encode()))
    text = out.getvalue().encode()[: max(sizes[-1] - cut, 0)]
    whole = sum(size <= len(text) for size in sizes[1:])
    piece = Piece(text.removesuffix(b"\r"), ",", 3)
    piece.check(1)
    assert (piece.n_rows, piece.size) == (whole, sizes[whole])
    found = piece.strings(np.array([2, 1], np.uint32)).to_list()
    assert found == [cell or None for _, a, b in rows[:whole] for cell in (b, a)]
    lines = [1 + text.count(b"\n", 0, size) for size in sizes[:whole]]
    assert list(map(piece.line_finder(1), range(whole))) == lines


@settings(max_examples=500)
@given(st.text('a,"  \n', max_size=150))
def test_odd_quotes_are_read_as_python_reads_them(text):
    piece = Piece(f"a{text}\n".encode(), ",", 1 + text.split("\n")[0].count(","))
    done = f"a{text}\n"[: piece.size]
    rows = list(csv.reader(io.StringIO(done), skipinitialspace=True))
    found = piece.strings(np.arange(1 + text.split("\n")[0].count(","), dtype=np.uint32))
    assert [cell for cell in found if cell and "a" in cell] == [
        cell for row in rows for cell in row if "a" in cell
    ]
