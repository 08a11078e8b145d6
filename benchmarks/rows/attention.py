"""The attention analysis.

Anchoring: SmolLM2-135M-Instruct (float32) answers 16 pairs in both conditions, with the default settings,
and each head's attention on the idiom and the gloss is summed. The baseline is `generate` with
`output_attentions=True`, one prompt at a time. Replies must be equal and the values within 1e-3.

The whole analysis, with its ablation, tables and figures, runs on 64 pairs with a random model of 512
heads and almost no weights, so that what grows with the number of items is not hidden by the model.

Pairs come from IDIOMALIGN_DATA, or else from the demo set.
"""

import random
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any, cast

from benchmarks.measure import Row, scratch

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def _pairs(count: int) -> list[Any]:
    from lm_eval_idiomalign.core.rows import with_original_wording
    from lm_eval_idiomalign.core.settings import setting
    from lm_eval_idiomalign.data.benchmark import open_benchmark

    pairs = open_benchmark(setting("idiomalign_data") or "demo").pairs()
    return [with_original_wording(pair) for pair in random.Random(0).sample(pairs, count)]


def _anchoring(count: int, *, ours: bool) -> Callable[[], list[Any]]:
    import torch

    from lm_eval_idiomalign.attention.anchoring import anchor, read_reply
    from lm_eval_idiomalign.attention.model import load_subject
    from lm_eval_idiomalign.attention.spans import encode
    from lm_eval_idiomalign.attention.summary import Settings
    from lm_eval_idiomalign.generation.prompts import CONDITIONS

    subject, settings = load_subject(MODEL, dtype="float32"), Settings()
    questions = [(pair, condition) for pair in _pairs(count) for condition in CONDITIONS]

    @torch.inference_mode()
    def one(pair: Any, condition: Any) -> Any:
        prompt = encode(subject.tokenizer, pair, condition, chat=True)
        ids = subject.tensor([prompt.ids])
        output = subject.network.generate(
            ids,
            attention_mask=torch.ones_like(ids),
            do_sample=False,
            max_new_tokens=settings.max_new_tokens,
            output_attentions=True,
            return_dict_in_generate=True,
        )
        steps = [torch.cat([layer[0, :, -1, : ids.shape[1]] for layer in step]) for step in output.attentions]
        weights = torch.stack(steps)
        masses = torch.stack(
            [weights[..., s.start : s.stop].sum(-1) for s in (prompt.idiom, prompt.gloss)], -1
        )
        return read_reply(
            subject, pair, prompt, output.sequences[0, ids.shape[1] :].tolist(), masses.cpu().numpy()
        )

    def job() -> list[Any]:
        options = {"max_new_tokens": settings.max_new_tokens, "batch_size": settings.batch_size}
        results = (
            anchor(subject, questions, **options) if ours else [one(*question) for question in questions]
        )
        return [(result.reply, [*result.idiom.tolist(), *result.gloss.tolist()]) for result in results]

    return job


def _same(baseline: list[Any], ours: list[Any]) -> bool:
    return all(
        reply == our_reply and all(abs(a - b) < 1e-3 for a, b in zip(values, our_values, strict=True))
        for (reply, values), (our_reply, our_values) in zip(baseline, ours, strict=True)
    )


def _whole(count: int) -> Callable[[], int]:
    import torch
    from transformers import AutoModelForCausalLM, AutoTokenizer, LlamaConfig

    from lm_eval_idiomalign.attention.analysis import analyse
    from lm_eval_idiomalign.attention.model import Subject
    from lm_eval_idiomalign.attention.summary import Settings
    from lm_eval_idiomalign.tasks.registry import task_named

    tokenizer = AutoTokenizer.from_pretrained(MODEL)
    torch.manual_seed(0)
    config = LlamaConfig(
        vocab_size=len(tokenizer),
        hidden_size=32,
        intermediate_size=32,
        head_dim=2,
        num_hidden_layers=16,
        num_attention_heads=32,
        num_key_value_heads=4,
    )
    network = AutoModelForCausalLM.from_config(config, attn_implementation="eager")
    subject, scorer, pairs = (
        Subject(network, tokenizer, "random", chat=False),
        cast(Any, task_named("gidiomalign_demo_gen").opened({}, ()).scorer),
        _pairs(count),
    )
    subject.end_tokens = set(range(0, len(tokenizer), 3))  # A random model would never stop.
    folder = Path(tempfile.mkdtemp(dir=scratch()))
    return lambda: analyse(subject, scorer, pairs, Settings(controls=1), folder, {}).pairs


def rows(scale: int) -> Iterator[Row]:
    yield Row(
        "Attention analysis",
        ours=partial(_anchoring, 16 * scale, ours=True),
        baseline=partial(_anchoring, 16 * scale, ours=False),
        target=2,
        same=_same,
    )
    yield Row("Attention analysis, whole, on a random model", ours=partial(_whole, 64 * scale))
