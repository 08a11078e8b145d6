"""The reference's likelihood when chosen heads cannot see the gloss."""

import copy
import inspect
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray

from lm_eval_idiomalign.attention.model import Subject, over_keys
from lm_eval_idiomalign.attention.spans import Encoded, encode
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.core.text import digest

Heads = NDArray[np.bool_]
INTACT, TOP, ALL = range(3)
RANDOM = slice(3, None)


def head_sets(top: Heads, pair: Pair, controls: int, seed: int) -> Heads:
    """No head, the top heads, all heads, and `controls` sets of as many others as there are top heads.

    Each pair has random sets of its own, so an interval over pairs also covers the luck of the draw.
    """
    sets = np.zeros((RANDOM.start + controls, len(top)), dtype=bool)
    sets[TOP], sets[ALL] = top, True
    random = np.random.default_rng(int(digest([seed, pair.id]), 16))
    for chosen in sets[RANDOM]:
        chosen[random.choice(np.flatnonzero(~top), top.sum(), replace=False)] = True
    return sets


def likelihoods(subject: Subject, pairs: Sequence[Pair], sets: Heads, batch_size: int) -> NDArray[np.float64]:
    """The log-likelihood of each pair's reference with each of its `sets[pair]` of heads blocked."""
    prompts = [encode(subject.tokenizer, pair, "gloss", chat=subject.chat, answered=True) for pair in pairs]
    for pair, prompt in zip(pairs, prompts, strict=True):
        subject.check_fits(pair.id, len(prompt.ids))
    result = np.empty(sets.shape[:2])
    for batch in subject.batches([len(prompt.ids) - prompt.gloss.stop for prompt in prompts], batch_size):
        result[batch] = _likelihoods(subject, [prompts[i] for i in batch], sets[batch])
    if not np.isfinite(result).all():
        raise IdiomAlignError("The model's likelihoods overflowed. Pass --dtype float32.")
    return result


@torch.inference_mode()
def _likelihoods(subject: Subject, prompts: Sequence[Encoded], sets: Heads) -> NDArray[np.float64]:
    # Nothing changes up to the end of the gloss, so all sets share that part.
    lengths = [prompt.gloss.stop for prompt in prompts]
    cache, seen = subject.prefill([prompt.ids[: prompt.gloss.stop] for prompt in prompts])
    gloss = subject.columns([prompt.gloss for prompt in prompts], lengths, seen.shape[1])
    tails = [prompt.ids[prompt.gloss.stop : prompt.reference.stop] for prompt in prompts]
    width = max(map(len, tails))
    # What follows a token cannot reach it, so padding on the right needs no mask.
    ids = subject.tensor([tail + tail[-1:] * (width - len(tail)) for tail in tails])
    mask = torch.nn.functional.pad(seen, (0, width - 1), value=1)
    starts = [prompt.reference.start - prompt.gloss.stop for prompt in prompts]
    first = min(starts)
    result = np.empty(sets.shape[:2])
    for variant in range(sets.shape[1]):
        with blocked(subject, subject.tensor(sets[:, variant]), gloss, mask.shape[1]):
            logits, _, _ = subject.forward(ids[:, :-1], mask, copy.deepcopy(cache), logits=width - first)
        for row, (start, tail) in enumerate(zip(starts, tails, strict=True)):
            scores = logits[row, start - first : len(tail) - first].float().log_softmax(-1)
            result[row, variant] = scores.gather(1, ids[row, start : len(tail), None].to(scores.device)).sum()
        del logits  # The largest tensor of the analysis: never hold two.
    return result


@contextmanager
def blocked(subject: Subject, heads: Any, gloss: Any, total: int) -> Iterator[None]:
    """Hide each row's `gloss` columns from its `heads`. The softmax spreads their attention over the rest."""

    def hide(own: Any, module: Any, args: Any, kwargs: Any) -> Any:
        call = None if "attention_mask" in kwargs else inspect.signature(module.forward).bind(*args, **kwargs)
        arguments = kwargs if call is None else call.arguments
        mask = arguments["attention_mask"]
        hidden = (own[:, :, None, None] & over_keys(gloss, total, mask.shape[3])[:, None, None]).to(
            mask.device
        )
        # Masks are added to the scores, or else say which scores to drop.
        barred = torch.finfo(mask.dtype).min if mask.is_floating_point() else True
        arguments["attention_mask"] = torch.where(hidden, barred, mask)
        return (args, kwargs) if call is None else (call.args, call.kwargs)

    with ExitStack() as hooks:
        for module, own in zip(subject.modules, heads.split(subject.head_counts, 1), strict=True):
            hooks.enter_context(module.register_forward_pre_hook(partial(hide, own), with_kwargs=True))
        yield


@torch.inference_mode()
def check_blocking(subject: Subject) -> None:
    """Architectures use masks in their own ways, so see that blocking works on this one."""
    ids = subject.tokenizer("To spill the beans is to tell a secret.")["input_ids"]
    cache, mask = subject.prefill([ids[:-2]])
    last = subject.columns([range(len(ids) - 3, len(ids) - 2)], [len(ids) - 2], len(ids) - 2)
    heads = subject.tensor(subject.head_of % 2 == 0)
    problem = f"The heads of {subject.name} cannot be blocked. Pass --controls 0 to leave out the ablation."
    try:
        with blocked(subject, heads[None], last, len(ids)):
            mask = torch.nn.functional.pad(mask, (0, 2), value=1)
            _, _, weights = subject.forward(subject.tensor([ids[-2:]]), mask, cache, attention=True)
    except (AttributeError, IndexError, KeyError, RuntimeError, ValueError) as error:
        raise IdiomAlignError(problem) from error
    seen = torch.cat([layer[0, :, 0, -3].to(heads.device) for layer in weights])
    if seen[heads].any() or not seen[~heads].any():
        raise IdiomAlignError(problem)
