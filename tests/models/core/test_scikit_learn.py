import pandas as pd
import pytest
from helpers import B
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils import estimator_checks

import suffstat as ss

pytestmark = pytest.mark.filterwarnings(
    "ignore:.*does not inherit from", "ignore::suffstat.SkippedRowsWarning"
)


@pytest.mark.parametrize("model", [ss.PCA(), ss.Gaussian()], ids=repr)
def test_check_estimator(model):
    estimator_checks.check_estimator(model, on_skip=None)
    estimator_checks.check_dataframe_column_names_consistency(type(model).__name__, model)


@pytest.mark.parametrize(
    "check",
    [
        "check_get_feature_names_out_error",
        "check_transformer_get_feature_names_out",
        "check_transformer_get_feature_names_out_pandas",
        "check_set_output_transform",
        "check_set_output_transform_pandas",
        "check_set_output_transform_polars",
        "check_global_output_transform_pandas",
    ],
)
def test_names_and_containers(check):
    getattr(estimator_checks, check)("PCA", ss.PCA())


def test_a_cloned_pipeline_returns_frames():
    frame = pd.DataFrame(B, columns=["a", "b"], index=list("wxyz"))
    pipeline = clone(make_pipeline(StandardScaler(), ss.PCA(1)).set_output(transform="pandas"))
    scores = pipeline.fit_transform(frame)
    assert (list(scores), list(scores.index)) == (["pca0"], list("wxyz"))
