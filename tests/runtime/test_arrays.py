import numpy as np
import pytest

import suffstat as ss


@pytest.mark.parametrize("dtype", [float, int])
@pytest.mark.parametrize("form", [list, tuple, lambda rows: [rows[0].tolist(), *rows[1:]]])
def test_a_list_of_masked_rows_keeps_its_masks(form, dtype):
    rows = np.ma.masked_equal(np.array([[1, 2], [-9999, -9999], [3, 6]], dtype=dtype), -9999)
    model = ss.Gaussian().fit(form(rows))
    assert (model.n, model.n_missing, model.mean.tolist()) == (2, 1, [2, 4])
