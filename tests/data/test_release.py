import json
import shutil

import pytest

from lm_eval_idiomalign.core.authors_prompt import render_prompt
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.data import release as authors
from lm_eval_idiomalign.data.benchmark import RELEASE_DIGESTS, open_benchmark
from lm_eval_idiomalign.data.sets import unconfirmed_language_pairs
from lm_eval_idiomalign.shortcuts.flaws import unbalanced_items
from lm_eval_idiomalign.tasks.registry import task_named

QUESTION = {
    "instruction": "Which?",
    "source_idiom": "小菜一碟",
    "options_detail": {"A": "a small dish", "B": "a piece of cake", "C": "small fry", "D": "an uphill task"},
    "original_positions": [2, 1, 3, 4],
    "correct_option": "B",
}


@pytest.fixture
def copy(tmp_path):
    """A release with one question in each file; gives the path of the last file."""
    for name in authors.checksums("mcq"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(json.dumps([QUESTION]), "utf-8-sig")
    return tmp_path / name


def test_roles_and_the_key_are_read(copy, tmp_path):
    benchmark = open_benchmark(tmp_path)
    item = benchmark.directions("mcq")["zh_en"][0]
    assert (item.option_types, item.answer) == (("lt", "reference", "lc", "ca"), 1)
    assert item.pair_id.startswith("en-zh:")
    assert benchmark.label("mcq") == "modified-release"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"correct_option": "C"}, r"does not name the reference option - at `\$\[1\]`"),
        ({"correct_option": "E"}, r"\$\[1\].correct_option"),
        ({"original_positions": [1, 1, 3, 4]}, "once each"),
        ({"options_detail": {"A": "x"}}, "missing required field `B`"),
        ({"instruction": " "}, r"\$\[1\].instruction"),
    ],
)
def test_a_bad_record_is_named_with_its_file_and_field(copy, tmp_path, change, cause):
    copy.write_text(json.dumps([QUESTION, QUESTION | change]))
    with pytest.raises(IdiomAlignError, match=f"{copy.name}.*{cause}"):
        open_benchmark(tmp_path).mcq()


@pytest.mark.parametrize(
    ("text", "cause"), [(None, "missing"), ("[]", "no records"), ('[{"ins', "truncated")]
)
def test_the_release_must_have_all_its_directions(copy, tmp_path, text, cause):
    copy.unlink() if text is None else copy.write_text(text)
    with pytest.raises(IdiomAlignError, match=f"{copy.name}.*{cause}"):
        open_benchmark(tmp_path).mcq()


def test_a_wrong_folder_is_never_taken_for_other_data(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "data").mkdir()
    with pytest.raises(IdiomAlignError, match="neither a copy"):
        open_benchmark("data")
    with pytest.raises(IdiomAlignError, match="no folder data/typo"):
        open_benchmark("data/typo")


def test_the_real_release(release):
    benchmark = open_benchmark(release)
    sizes = {config: len({row.id for row in benchmark.rows(config)}) for config in authors.FOLDERS}
    assert sizes == {"pairs": 2 * 18785, "pairs_extra": 2 * 1014, "mcq": 18999}
    assert {item.pair_id for item in benchmark.mcq()} <= {pair.pair_id for pair in benchmark.pairs()}
    assert open_benchmark(str(release)) is benchmark


def test_what_is_taken_as_known_of_the_pinned_files_is_true(release):
    benchmark = open_benchmark(release)
    for config in RELEASE_DIGESTS:
        alone = {name: benchmark.direction(config, name) for name in benchmark.direction_names(config)}
        assert alone == benchmark.directions(config)
    assert not list(unbalanced_items(benchmark.match()))
    assert not unconfirmed_language_pairs(benchmark.match(), benchmark.pairs())


@pytest.mark.parametrize("task", ["gidiomalign_mcq", "gidiomalign_match"])
def test_a_subtask_of_the_pinned_release_does_not_read_the_rest(release, tmp_path, monkeypatch, task):
    for name in authors.FOLDERS.values():
        (tmp_path / name).symlink_to(release / name)
    read, records = [], authors._records
    monkeypatch.setattr(authors, "_records", lambda path, kind: read.append(path) or records(path, kind))
    data = task_named(task).open({"idiomalign_data": tmp_path})
    assert data.rows[f"{task}_ja_en"]
    assert data.signature["data"] == "release"
    assert len(read) <= 2  # The first subtask shows that the task has rows.


@pytest.mark.parametrize(
    ("old", "new", "label"), [("\n", "\r\n", "release"), ("dog", "cat", "modified-release")]
)
def test_a_copy_with_other_bytes_is_judged_by_its_rows(release, tmp_path, old, new, label):
    folder = authors.FOLDERS["pairs"]
    shutil.copytree(release / folder, tmp_path / folder, copy_function=shutil.copyfile)
    path = max((tmp_path / folder).iterdir(), key=lambda each: each.stat().st_size)
    path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
    assert not open_benchmark(tmp_path).is_pinned("pairs")
    assert open_benchmark(tmp_path).label("pairs") == label


def test_our_prompt_is_the_authors_byte_for_byte(release):
    prompts = (json.loads(path.read_text("utf-8-sig")) for path in release.rglob("mcq_*.json"))
    rendered = (
        render_prompt(i.source_idiom, i.source_lang, i.target_lang, i.options)
        for i in open_benchmark(release).mcq()
    )
    assert sorted(rendered) == sorted(record["instruction"] for records in prompts for record in records)
