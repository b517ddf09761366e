from datetime import UTC, date, datetime, timedelta

import numpy as np
import polars as pl
import pytest

from suffstat.errors import InputError
from suffstat.io.times import DAY, SECOND, as_instants

AFTERNOON = datetime(2024, 1, 31, 14, 30)


def read(*cells, earlier=None):
    found = as_instants(pl.Series(cells), earlier)
    return found.clock.times(found.values).to_list()


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("2024-01-31 14:30:00", AFTERNOON),
        (" 2024-01-31T14:30 ", AFTERNOON),
        ("2024/1/31 14:30:00.25", AFTERNOON + timedelta(seconds=0.25)),
        ("31.01.2024 14:30", AFTERNOON),
        ("1/31/2024 2:30 PM", AFTERNOON),
        ("31/01/2024 14:30:00", AFTERNOON),
        ("2024-01-31T14:30:00Z", AFTERNOON.replace(tzinfo=UTC)),
        ("2024-01-31 11:00:00-03:30", AFTERNOON.replace(tzinfo=UTC)),
        ("31/Jan/2024:15:30:00 +0100", AFTERNOON.replace(tzinfo=UTC)),
        ("Wed, 31 Jan 2024 14:30:00 GMT", AFTERNOON.replace(tzinfo=UTC)),
        ("2024-01-31 14:30:00,250", AFTERNOON + timedelta(seconds=0.25)),
        ("2024-01-31 15:30:00 +0100 CET", AFTERNOON.replace(tzinfo=UTC)),
        ("Wed Jan 31 14:30:00 2024", AFTERNOON),
        ("January 31, 2024", date(2024, 1, 31)),
        ("31 Jan 2024", date(2024, 1, 31)),
        ("1871-02", date(1871, 2, 1)),
        ("1871", 1871),
        ("1.5", 1.5),
    ],
)
def test_text_as_people_write_it(text, meant):
    found = read("NA", text, None, "")
    assert found == [None, meant, None, None]
    assert type(found[1]) is type(meant)


@pytest.mark.parametrize("value", [AFTERNOON, AFTERNOON.date(), timedelta(hours=3), 7, 0.25])
def test_typed_columns_turn_back(value):
    assert read(value, None) == [value, None]


def test_summer_time_moves_the_wall_clock_alone():
    noons = pl.Series([datetime(2024, 3, 30, 12), datetime(2024, 3, 31, 12)])
    noons = noons.dt.cast_time_unit("ns").dt.replace_time_zone("Europe/Berlin")
    found = as_instants(noons)
    assert np.diff(found.values) == 23 * 3600 * SECOND
    assert np.diff(found.local) == DAY
    assert found.clock.times(found.values).to_list() == noons.to_list()


def test_midnight_may_be_left_out():
    assert read("2024-01-31", "2024-01-31 14:30:00") == [datetime(2024, 1, 31), AFTERNOON]


def test_the_order_of_day_and_month_is_remembered():
    clock = as_instants(pl.Series(["01/02/2024", "13/02/2024"])).clock
    assert read("01/03/2024", earlier=clock) == [date(2024, 3, 1)]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        (["01/02/2024"], "ambiguous"),
        (["01/02/24"], "known form"),
        (["13/02/2024", "02/13/2024"], "row 1.*known form"),
        (["2024-02-30"], "known form"),
        (["2024-01-31 14:30Z", "2024-01-31 14:30"], "row 1.*no zone"),
        (["2024-01-31 14:30", "2024-01-31 14:30Z"], "row 1.*has a zone"),
        (["1", "soon"], "row 1.*not a number"),
        ([1.0, np.inf], "finite"),
        ([True], "Boolean"),
    ],
)
def test_what_is_unclear_is_refused(cells, message):
    with pytest.raises(InputError, match=message):
        read(*cells)


def test_clocks_that_do_not_compare_are_refused():
    with pytest.raises(InputError, match="earlier ones were plain numbers"):
        read(AFTERNOON, earlier=as_instants(np.arange(3)).clock)
