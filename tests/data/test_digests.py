"""Stored results name their data by these hashes, so none of them may ever change."""

import msgspec
import pytest

from lm_eval_idiomalign.core.rows import rows_digest
from lm_eval_idiomalign.data import demo
from lm_eval_idiomalign.data.benchmark import RELEASE_DIGESTS, Benchmark, open_benchmark
from lm_eval_idiomalign.lotbench.items import open_items

DEMO_DIGESTS = {
    "pairs": "38e323a3b89f6e95",
    "pairs_extra": "4f53cda18c2baa0c",
    "mcq": "760d32dc86cd9b08",
    "mcq_clean": "785bf54a4509dbc3",
    "match": "7a0c76017969cfa2",
}


def digests(data):
    return {config: data.digest(config) for config in DEMO_DIGESTS}


def test_the_packaged_data_keeps_its_hashes():
    assert digests(open_benchmark("demo")) == DEMO_DIGESTS
    assert open_items().digest == "4b6a2a85fd4b8ab1"


def test_the_release_keeps_its_hashes(release):
    data = open_benchmark(release)
    assert digests(data) == {config: rows_digest(data.rows(config)) for config in DEMO_DIGESTS}
    assert digests(data) == RELEASE_DIGESTS


def test_a_new_column_changes_no_hash():
    def read(config):
        rows = demo.read_config(config)
        if not rows:
            return []
        wider = msgspec.defstruct("Wider", [("new", bool, True)], bases=(type(rows[0]),), frozen=True)
        return [wider(*msgspec.structs.astuple(row)) for row in rows]

    data = Benchmark("demo", read)
    assert data.mcq_clean()[0].new
    assert digests(data) == DEMO_DIGESTS


def test_reordering_the_rows_changes_no_hash():
    data = Benchmark("demo", demo.read_config)
    for config in DEMO_DIGESTS:
        data.rows(config).reverse()
        for rows in data.directions(config).values():
            rows.reverse()
    assert digests(data) == DEMO_DIGESTS


@pytest.mark.parametrize(
    ("config", "column"), [("pairs", "target_idiom"), ("pairs", "source_gloss"), ("mcq", "prompt")]
)
def test_a_changed_cell_changes_the_hash(config, column):
    *rows, last = demo.read_config(config)
    assert rows_digest([*rows, msgspec.structs.replace(last, **{column: "x"})]) != DEMO_DIGESTS[config]


def test_a_cached_clean_set_is_used_only_if_it_is_the_pinned_one(release, cache, monkeypatch):
    real, made = open_benchmark(release), []
    clean = real.mcq_clean()
    monkeypatch.setattr("lm_eval_idiomalign.shortcuts.clean.clean_items", lambda _: made.append(1) or clean)

    def opened():
        assert Benchmark("release", real.rows).mcq_clean() == clean
        return len(made)

    assert opened() == opened()
    (path,) = cache.glob("mcq_clean-*")
    for damaged in (path.read_bytes()[:999], msgspec.msgpack.encode(clean[1:])):
        path.write_bytes(damaged)
        before = len(made)
        assert opened() == before + 1
