import shutil

import pytest

from idiomalign_builder.build import build
from idiomalign_builder.sets import making
from tests.builder.helpers import WordEmbedder, demo_lexicon, write_table
from tests.stored import stored, stored_020  # noqa: F401


def _without_multilingual_models(patch):
    patch.setattr(making, "load_embedder", lambda spec: WordEmbedder())


@pytest.fixture(autouse=True)
def _sets_by_words(monkeypatch):
    _without_multilingual_models(monkeypatch)


@pytest.fixture(scope="session")
def _built(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built")
    table = write_table(folder / "lexicon.csv", demo_lexicon("de", "en", "zh"))
    with pytest.MonkeyPatch.context() as patch:
        _without_multilingual_models(patch)
        build([table], folder / "dataset", WordEmbedder())
    return folder / "dataset"


@pytest.fixture
def dataset(_built, tmp_path):
    """A built German, English and Chinese dataset of the test's own."""
    return shutil.copytree(_built, tmp_path / "dataset")
