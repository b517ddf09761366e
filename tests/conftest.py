import pytest
from helpers import ROUTES
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    max_examples=25,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(params=ROUTES)
def route(request, tmp_path):
    """route(model, data) fits by one of the ways that data can reach a model."""

    def fit(model, data):
        if request.param == "groups" and type(model).__name__ == "PCA":
            pytest.skip("PCA has no groups")
        return ROUTES[request.param](model, data, tmp_path)

    return fit


@pytest.fixture
def run(capsys):
    """run(*arguments) gives the command's status, standard output and standard error."""
    from suffstat.cli import main

    def call(*arguments):
        status = main([str(argument) for argument in arguments])
        return status, *capsys.readouterr()

    return call
