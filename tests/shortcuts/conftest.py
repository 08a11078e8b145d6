import pytest

from lm_eval_idiomalign.data.benchmark import open_benchmark


@pytest.fixture(scope="session")
def real(release):
    return open_benchmark(release)
