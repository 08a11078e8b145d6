import pytest

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.languages import CORE, EXTRA
from lm_eval_idiomalign.core.rows import both_directions
from lm_eval_idiomalign.harness.tasks.config import wording_label
from lm_eval_idiomalign.tasks import wordings
from lm_eval_idiomalign.tasks.registry import all_tasks, task_named
from tests.results.making import DEMO, chooser, refusal, save
from tests.support.harness import evaluate, task_manager
from tests.support.players import ScriptedLM

MCQ = "gidiomalign_demo_mcq"
SHIPPED = ["plain", "terse", "translator", "source_language"]
BY_REPLY = [task.name for task in all_tasks() if task.prompt.kind == "reply" and task.prompt.takes_examples]


def asked(name, wording):
    """The task's first row on the demo set, its prompts and its signature."""
    settings = DEMO | {"idiomalign_prompt": wording}
    task = task_named(name).configured(settings)
    data = task.open(settings)
    row = next(iter(data.rows.values()))[0]
    return row, task.prompt.texts(row), task.signature(data)


@pytest.mark.parametrize("name", [name for name in BY_REPLY if task_named(name).data.config != "pairs_extra"])
def test_each_reply_task_has_four_other_wordings(name):
    found = [asked(name, wording) for wording in ("default", *SHIPPED)]
    assert len({prompts[0] for _, prompts, _ in found}) == 5
    assert len({signature.get("wording") for _, _, signature in found}) == 5
    for row, prompts, _ in found[1:]:
        assert (row.source_idiom in prompts[0]) != getattr(task_named(name).prompt, "blind", False)
        assert all(option in prompts[0] for option in getattr(row, "options", ()))


@pytest.mark.parametrize("wording", SHIPPED)
def test_the_conditions_differ_by_the_line_of_the_gloss(wording):
    row, (without, given), _ = asked("gidiomalign_gen", wording)
    assert [line for line in given.split("\n") if row.source_gloss not in line] == without.split("\n")
    assert given != without


@pytest.mark.parametrize("form", [wordings.WITH_OPTIONS, wordings.WITH_GLOSS])
def test_the_source_language_wording_covers_the_release_and_names_another_language(form):
    assert set(form.by_source) == {*CORE, *EXTRA}
    wording = wordings.open_wording("source_language", form)
    italian, german = both_directions(("it", "de"), ("a", "b"), ("c", "d"))
    assert "Redewendung: b" in wording.fill(german, source_idiom="b", options="", gloss=None)
    with pytest.raises(IdiomAlignError, match="no text in Italian"):
        wording.fill(italian, source_idiom="a", options="", gloss=None)


def test_a_file_is_signed_by_its_text_however_it_was_saved(tmp_path):
    text = 'Pick for {source_idiom}:\n{options}\nReply {{"Answer": "X"}}'
    (tmp_path / "a.txt").write_text(text, "utf-8")
    (tmp_path / "b.txt").write_bytes(b"\xef\xbb\xbf" + f"{text}\n\n".replace("\n", "\r\n").encode())
    (tmp_path / "c.txt").write_text(text.replace("Pick", "Choose"), "utf-8")
    a, b, c = (asked(MCQ, str(tmp_path / f"{name}.txt")) for name in "abc")
    assert a == b
    assert a[1][0].endswith('Reply {"Answer": "X"}')
    assert a[2]["wording"] != c[2]["wording"]


@pytest.mark.parametrize(
    ("form", "text", "named"),
    [
        (wordings.WITH_OPTIONS, "{source_idiom}", "lacks the field {options}"),
        (wordings.WITH_OPTIONS, "{source_idiom}\n{options}\n{answer}", "line 3: {answer} is not a field"),
        (wordings.WITH_OPTIONS, "{source_idiom.__class__} {options}", "is not a field"),
        (wordings.WITH_OPTIONS, "{source_idiom:.3} {options}", "is not a field"),
        (wordings.WITH_OPTIONS, "{{source_idiom}} {options}", "lacks the field {source_idiom}"),
        (wordings.WITH_OPTIONS, '{source_idiom} {options} {"Answer": "A"}', "Write any other brace twice"),
        (wordings.WITH_OPTIONS, "{source_idiom} {options} }", "line 1"),
        (
            wordings.WITH_GLOSS,
            "{target_language}\n{source_idiom} means {gloss}",
            "line 2: give {gloss} a line",
        ),
        (wordings.WITH_GLOSS, "x" * 100_001, "larger than 100 KB"),
    ],
    ids=range(9),
)
def test_a_bad_template_is_refused_by_line(tmp_path, form, text, named):
    (tmp_path / "t.txt").write_text(text, "utf-8")
    with pytest.raises(IdiomAlignError) as caught:
        wordings.open_wording(tmp_path / "t.txt", form)
    assert named in str(caught.value)


def test_an_unknown_wording_is_refused_before_any_call():
    calls = []
    with pytest.raises(IdiomAlignError, match="neither a file nor one of default, plain"):
        evaluate(ScriptedLM(calls.append), MCQ, {"idiomalign_prompt": "tesre"})
    assert not calls


def test_examples_share_the_wording_and_a_base_model_stops_before_the_next_question():
    run = evaluate(chooser("org/m", 1), MCQ, {"idiomalign_prompt": "plain"}, num_fewshot=2, limit=2)
    ((prompt, settings),) = run["samples"][MCQ][0]["arguments"]
    assert prompt.count("Which of these idioms") == 3
    assert settings["until"] == ["\n\nWhich of these idioms means the same as the"]
    assert run["results"][MCQ]["acc,none"] == 1


def test_another_wording_cannot_be_submitted(tmp_path):
    run = save(tmp_path / "run", chooser("org/m", 1), MCQ, {"idiomalign_prompt": "plain"})
    assert "the prompt was changed" in refusal("submit", run, "--out", tmp_path / "out")


@pytest.mark.parametrize("task", ["gidiomalign_mcq", "gidiomalign_mcq_ll"])
def test_two_wordings_in_yaml_sign_differently_and_one_signs_alike_in_each_subtask(task):
    def label(direction, text):
        subtask = {"task": f"{task}_{direction}", "doc_to_text": text}
        (loaded,) = task_manager(DEMO).load([{"group": "mine", "task": [subtask]}])["tasks"].values()
        return wording_label(loaded.config)

    assert label("de_en", "{{prompt}} Think.") == label("zh_en", "{{prompt}} Think.")
    assert label("de_en", "{{prompt}} Think.") != label("de_en", "{{prompt}} Guess.")
