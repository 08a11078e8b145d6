import shutil

import pytest

from idiomalign_builder.build import build
from tests.builder.helpers import WordEmbedder, demo_lexicon, write_table


@pytest.fixture(scope="session")
def _built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    table = write_table(folder / "lexicon.csv", demo_lexicon("de", "en", "zh"))
    build([table], folder / "dataset", WordEmbedder())
    return folder / "dataset"


@pytest.fixture
def dataset(_built, tmp_path):
    """A built German, English and Chinese dataset of the test's own."""
    return shutil.copytree(_built, tmp_path / "dataset")
