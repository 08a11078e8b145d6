import shutil

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.embedding import DEFAULT_MODEL, DEFAULT_REVISION, load_embedder, loading
from lm_eval_idiomalign.embedding.local import _batches

pytestmark = pytest.mark.slow

WORDS = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"abcdefgh"]
TEXTS = [" ".join("abcdefgh"[(n + i) % 8] for i in range(1 + n % 23)) for n in range(300)]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    from transformers import BertConfig, BertModel, BertTokenizer

    folder = tmp_path_factory.mktemp("embedder") / "tiny"
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    BertModel(BertConfig(vocab_size=len(WORDS), **sizes)).save_pretrained(folder)
    BertTokenizer(vocab={word: index for index, word in enumerate(WORDS)}).save_pretrained(folder)
    return folder


def test_vectors_are_the_librarys_own(folder):
    from sentence_transformers import SentenceTransformer

    texts = [*TEXTS, "a " * 2000]
    expected = SentenceTransformer(str(folder)).encode(texts, normalize_embeddings=True)
    assert np.allclose(load_embedder(str(folder)).embed(texts), expected, atol=1e-5)


def test_a_models_default_prompt_is_applied(folder, tmp_path):
    from sentence_transformers import SentenceTransformer

    model = SentenceTransformer(str(folder), prompts={"own": "h g "}, default_prompt_name="own")
    model.save(str(tmp_path), create_model_card=False)
    expected = model.encode(TEXTS, normalize_embeddings=True)
    assert np.allclose(load_embedder(str(tmp_path)).embed(TEXTS), expected, atol=1e-5)


def test_a_folders_revision_follows_its_content_not_its_place(folder, tmp_path):
    moved, edited = (shutil.copytree(folder, tmp_path / place / "tiny") for place in ("moved", "edited"))
    (edited / "config.json").write_text((edited / "config.json").read_text().replace("gelu", "relu"))
    original = load_embedder(str(folder))
    assert original.name == "local/tiny"
    assert load_embedder(str(moved)).revision == original.revision != load_embedder(str(edited)).revision


def test_a_bad_folder_or_name_fails_at_load(tmp_path):
    with pytest.raises(IdiomAlignError, match="not a folder with"):
        load_embedder(str(tmp_path / "missing"))
    (tmp_path / "config.json").write_text("{}")
    for spec in (str(tmp_path), "not a/valid/name"):
        with pytest.raises(IdiomAlignError, match="Cannot load the embedder"):
            load_embedder(spec)


@pytest.mark.parametrize(
    ("spec", "opened"),
    [
        (None, (DEFAULT_MODEL, DEFAULT_REVISION)),
        ("paraphrase-multilingual-MiniLM-L12-v2", (DEFAULT_MODEL, DEFAULT_REVISION)),
        ("paper", ("Qwen/Qwen3-Embedding-8B", "main")),
        ("org/name@v2", ("org/name", "v2")),
    ],
)
def test_what_a_name_selects(spec, opened, monkeypatch):
    monkeypatch.setattr(loading, "_hub_model", lambda *arguments: arguments)
    monkeypatch.setattr(loading, "_load", loading._load.__wrapped__)
    assert load_embedder(spec) == opened


def test_the_pinned_default_knows_meaning_across_languages():
    embedder = load_embedder(None)
    assert (embedder.name, embedder.revision) == (DEFAULT_MODEL, DEFAULT_REVISION)
    near, far = embedder.cosines([("good morning", "buenos días"), ("good morning", "el coche rojo")])
    assert near > 0.8 > 0.4 > far


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(1, 300), min_size=1), st.integers(16, 1024))
def test_batches_hold_each_text_once_within_the_budget(lengths, budget):
    batches = list(_batches(lengths, budget))
    assert sorted(position for batch in batches for position in batch) == list(range(len(lengths)))
    assert all(len(batch) == 1 or len(batch) * max(lengths[i] for i in batch) <= budget for batch in batches)
