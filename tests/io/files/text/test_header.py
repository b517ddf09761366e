"""Where the names are, and what lies between cells."""

import numpy as np
import pytest
from helpers import B, close

import suffstat as ss


@pytest.mark.parametrize(
    "text",
    [
        "north,12 / south,15 / east,18",
        "north,2012 / south,2015 / east,2018",
        "a,1,2 / b,3,4",
        "0,1 / 1,1 / 0,0",
        "a,0,1 / b,0,1 / c,0,1",
        "2020-01-01,12 / 2020-01-02,15",
        "a\t$12 / b\t$15",
    ],
)
def test_a_first_row_of_data_is_not_taken_for_names(saved, text):
    with pytest.raises(ss.InputError, match=r"line 1 .*--header"):
        ss.Gaussian().fit(saved(text))
    assert ss.Gaussian().fit(ss.File(saved(text), header=0)).n == text.count(" / ") + 1


def test_a_first_label_is_not_taken_for_a_name(saved):
    with pytest.raises(ss.InputError, match="--header"):
        ss.BayesCategorical().fit(saved("heads / tails / heads"))


@pytest.mark.parametrize(
    "text",
    [
        "land,2019,2020 / a,1,3 / b,3,5",
        ",0,1 / 0,1,3 / 1,3,5",
        "0,1 / 1,3 / 3,5",
        "age height / 1 3 / 3 5",
        "  age   height  /     1        3 /   3\t  5 ",
        'name age height / "a b" 1 3 / c 3 5',
        "A table of ages /  / age height / 1 3 / 3 5",
        '"age" "height" / "1" 1 3 / "2" 3 5',
        '"age","height" / "a",1,3 / "b",3,5',
        "age\theight / 1\t1\t3 / 2\t3\t5",
        "age,height / 1,3, / 3,5,",
        "age;height / 1;3,0; / 3;5;",
    ],
)
def test_layouts(saved, text):
    close(ss.Gaussian().fit(saved(text)).mean, [2, 4])


def test_spaces_between_columns_are_not_between_thousands(saved):
    path = saved("age height / 34 160 / 35 170 / 36 180")
    close(ss.Gaussian().fit(path).mean, [35, 170])
    assert ss.BayesNormal().fit(path, columns="height").summary.mean == 170
    assert ss.BayesNormal().fit(path, columns="age height").summary.mean == 35_170
    assert ss.BayesNormal().fit(saved("price / 1 200 / 2 200")).summary.mean == 1700
    assert ss.BayesCategorical().fit(saved("full name / A B / C D")).n == 2
    with pytest.raises(ss.InputError, match="line 4: the header has 2 cells"):
        ss.Gaussian().fit(saved("age height / 34 160 / 35 170 / 36"))


def test_decimal_commas_are_not_taken_for_row_names(saved):
    with pytest.raises(ss.InputError, match="line 2: the header has 2 cells"):
        ss.BayesNormal().fit(saved("k,x / a,1,5 / b,2,5 / c,3,5"), columns="x")


@pytest.mark.parametrize("header", ["", "a b", "Run 7, on Monday\na b", "Run 7 of 9"])
@pytest.mark.parametrize(
    "form", [{}, {"fmt": "%d"}, {"fmt": "%8.3f"}, {"delimiter": ","}, {"delimiter": "\t"}]
)
def test_what_numpy_writes(tmp_path, header, form):
    names = header.replace("a b", f"a{form.get('delimiter', ' ')}b")
    np.savetxt(path := tmp_path / "rows.txt", B, header=names, **form)
    close(ss.Gaussian().fit(path).mean, B.mean(axis=0))
    name = "b" if "a b" in header else "x1"
    for comment in (None, "#"):
        assert (
            ss.BayesNormal().fit(ss.File(path, comment=comment), columns=name).summary.mean == 1.5
        )


def test_a_row_of_units(saved):
    path = saved("site,level / ,cm / a,1 / b,3")
    for columns in (None, "level"):
        with pytest.raises(ss.InputError, match=r"line 2, column 'level'.*skip=1"):
            ss.BayesNormal().fit(path, columns=columns)
        assert ss.BayesNormal().fit(ss.File(path, skip=1), columns=columns).summary.mean == 2
    assert ss.Gaussian().fit(ss.File(saved("Title / 1,2 / 3,4"), header=0, skip=1)).n == 2
