import numpy as np
import pandas as pd
import pytest

import suffstat as ss

ROWS = np.random.default_rng(0).normal(size=(20, 3))


@pytest.mark.parametrize(
    "header", [["a", "b", "c"], [0, 1, 2], ["", "b", "c"], ["a", "b", "__index_level_0__"]]
)
def test_a_small_frame_of_floats_is_read_like_any_other(header):
    frame = pd.DataFrame(ROWS.astype(np.float32).astype(float), columns=header)
    found, expected = ss.Gaussian().fit(frame), ss.Gaussian().fit(frame.astype(np.float32))
    assert found.names == expected.names
    np.testing.assert_allclose(found.cov, expected.cov, rtol=1e-13)
    assert (found.log_pdf(frame.iloc[:, ::-1]) == found.log_pdf(frame)).all()
    frame.iloc[7, 1] = np.inf
    with pytest.raises(ss.InputError, match=f"row 7, column {header[1]!r}"):
        found.partial_fit(frame)
