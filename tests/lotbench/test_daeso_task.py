import json

import pytest

from lm_eval_idiomalign.judge.opening import decider_of
from lm_eval_idiomalign.lotbench.judge import YES_OR_NO, condition_prompts
from lm_eval_idiomalign.lotbench.triples import open_triples
from tests.lotbench import table
from tests.support.harness import evaluate, other_model
from tests.support.players import ScriptedLM
from tests.support.server import REFUSALS


def scores(reply, metadata=None, **options):
    results = evaluate(ScriptedLM(lambda r: reply(r.args[0])), "lotbench_daeso", metadata, **options)
    return {key.removesuffix(",none"): value for key, value in results["results"]["lotbench_daeso"].items()}


def test_constant_judges_get_the_baselines():
    triples = open_triples().triples
    share = sum(not triple.daeso for triple in triples) / len(triples)
    no, yes = scores(lambda _: "No"), scores(lambda _: "Yes")
    assert [no[m] for m in ("acc", "always_no_acc", "recall", "near_miss_acc")] == pytest.approx(
        [share, share, 0, 1]
    )
    assert [yes[m] for m in ("acc", "recall", "false_accept_rate")] == pytest.approx([1 - share, 1, 1])


def test_a_judge_that_knows_the_labels_is_always_right():
    truth = {}
    for triple in open_triples().triples:
        prompts = condition_prompts(triple.item, triple.candidate)
        truth |= zip(prompts, (triple.same_idea, triple.same_function), strict=True)
    found = scores(lambda prompt: "Yes" if truth[prompt.removesuffix("\nReply:")] else "No")
    assert [found[m] for m in ("acc", "idea_acc", "function_acc", "false_accept_rate")] == [1, 1, 1, 0]
    for metric in ("balanced_acc", "idea_balanced_acc", "function_balanced_acc"):
        assert (found[metric], found[f"{metric}_stderr"]) == (1, 0)


def test_a_users_own_triples(tmp_path):
    joke = {
        "caption": "A frog",
        "response": "A lively ____",
        "answer": "alarm clock",
        "explanation": "It wakes",
    }
    rows = [
        joke | {"candidate": c, "daeso": d}
        for c, d in (("mobile phone", True), ("flea", False), ("bell", True))
    ]
    path = tmp_path / "triples.jsonl"
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    found = scores(
        lambda prompt: "it croaks -> the sleeper wakes" if prompt.endswith("Chain:") else table.judge(prompt),
        {"lotbench_triples": str(path)},
    )
    assert [found[m] for m in ("acc", "always_no_acc", "recall")] == pytest.approx([2 / 3, 1 / 3, 1 / 2])
    assert "idea_acc" not in found


def test_balanced_accuracy_gives_a_constant_judge_half():
    balanced = ("balanced_acc", "idea_balanced_acc", "function_balanced_acc")
    for word, limit in (("Yes", None), ("No", None), ("Yes", 15)):
        found = scores(lambda _, word=word: word, limit=limit)
        assert [found[metric] for metric in balanced] == pytest.approx([0.5] * 3)
        assert abs(found["idea_acc"] - 0.5) > 0.2


def test_unreadable_and_refused_verdicts_are_wrong_and_counted(serve):
    # The first four triples are two good answers and two bad ones, to which "no" would be right.
    odd = {"live at the office": REFUSALS["400 content_filter"], "set five alarm clocks": "Perhaps"}
    server = serve(lambda call: next((odd[words] for words in odd if words in call.text), "No"))
    results = evaluate("local-chat-completions", "lotbench_daeso", model_args=server.chat_args(), limit=4)
    found = results["results"]["lotbench_daeso"]
    assert [found[f"{m},none"] for m in ("acc", "invalid_rate", "refused_rate")] == [1 / 4, 2 / 4, 1 / 4]


def test_a_refused_chain_counts_as_refused(serve, tmp_path):
    written = {"frog": REFUSALS["400 content_filter"], "toad": "Eh", "newt": "it croaks -> the sleeper wakes"}
    rows = [f"A {animal},A lively ____,alarm clock,It wakes,flea,no" for animal in written]
    path = tmp_path / "triples.csv"
    path.write_text("\n".join(["caption,response,answer,explanation,candidate,daeso", *rows]))
    server = serve(lambda c: written[c.text.split()[2]] if c.text.endswith("Chain:") else "No")
    results = evaluate(
        "local-chat-completions",
        "lotbench_daeso",
        {"lotbench_triples": str(path)},
        model_args=server.chat_args(),
    )
    found = results["results"]["lotbench_daeso"]
    assert [found[f"{m},none"] for m in ("acc", "invalid_rate", "refused_rate")] == [1 / 3, 2 / 3, 1 / 3]


def test_a_local_judge_is_weighed_by_its_next_token(tiny_model):
    import torch

    model = other_model("hf", {"pretrained": str(tiny_model), "device": "cpu", "max_gen_toks": 4})
    judge, context = decider_of(model), model.render("Well?")

    def probability(word):
        ids = model.back_end.lm.tokenizer(context + word, return_tensors="pt").input_ids
        with torch.no_grad():
            steps = model.back_end.lm.model(ids).logits[0, :-1].softmax(-1).gather(1, ids[0, 1:, None])
        return steps[-len(word) - 1 :].double().prod().item()  # The harness moves the last newline over.

    expected = [probability(word) for word in YES_OR_NO.words]
    assert judge.weigh(["Well?"], list(YES_OR_NO.words))[0] == pytest.approx(expected, rel=1e-3, abs=0)
    # A random model puts next to no weight on either word, so it must not be read as a verdict.
    assert judge.decide(["Well?"], YES_OR_NO) == [None]
