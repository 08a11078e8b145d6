"""Greedy replies, with the attention that each head puts on the idiom and the gloss while it answers."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from numpy.typing import NDArray

from lm_eval_idiomalign.attention.model import Subject, over_keys
from lm_eval_idiomalign.attention.spans import Encoded, answer_tokens, decode, encode
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import CUT_MARK
from lm_eval_idiomalign.core.rows import Pair
from lm_eval_idiomalign.generation.prompts import Condition
from lm_eval_idiomalign.readers.idiom.reading import read_idiom

Question = tuple[Pair, Condition]
Masses = NDArray[np.float32]


class Anchored(NamedTuple):
    prompt: Encoded
    reply: str
    answer: str
    located: bool
    """Whether the answer stands in the reply. If not, the masses are means over the whole reply."""
    idiom: Masses
    """For each head, its attention on the idiom's tokens: a mean over the positions that wrote the answer."""
    gloss: Masses


def anchor(
    subject: Subject, questions: Sequence[Question], *, max_new_tokens: int, batch_size: int
) -> list[Anchored]:
    prompts = [encode(subject.tokenizer, pair, condition, chat=subject.chat) for pair, condition in questions]
    for (pair, _), prompt in zip(questions, prompts, strict=True):
        subject.check_fits(pair.id, len(prompt.ids) + max_new_tokens)
    results = {}
    for batch in subject.batches([len(prompt.ids) for prompt in prompts], batch_size):
        replies = _generate(subject, [prompts[i] for i in batch], max_new_tokens)
        for i, (ids, masses) in zip(batch, replies, strict=True):
            results[i] = read_reply(subject, questions[i][0], prompts[i], ids, masses)
    return [results[i] for i in range(len(prompts))]


def finished(subject: Subject, ids: Sequence[int]) -> bool:
    """A base model does not end its turn, so its reply ends with its first line."""
    return ids[-1] in subject.end_tokens or (
        not subject.chat and "\n" in decode(subject.tokenizer, ids).lstrip()
    )


def read_reply(subject: Subject, pair: Pair, prompt: Encoded, ids: list[int], masses: Masses) -> Anchored:
    """`masses[step, head]` is the attention on idiom and gloss of the position that wrote `ids[step]`."""
    if not np.isfinite(masses).all():
        raise IdiomAlignError(f"The model's attention overflowed on {pair.id}. Pass --dtype float32.")
    said = ids[:-1] if ids[-1] in subject.end_tokens else ids
    reply = decode(subject.tokenizer, said) + ("" if finished(subject, ids) else CUT_MARK)
    answer = read_idiom(reply, pair)
    steps = answer_tokens(subject.tokenizer, said, answer)
    idiom, gloss = (masses[steps.start : steps.stop] if steps else masses).mean(0).T
    return Anchored(prompt, reply, answer, bool(steps), idiom, gloss)


@torch.inference_mode()
def _generate(subject: Subject, prompts: Sequence[Encoded], limit: int) -> list[tuple[list[int], Masses]]:
    """Generate the replies, reading attention one position at a time so that no square matrix is kept."""
    cache, mask = subject.prefill([prompt.ids[:-1] for prompt in prompts])
    lengths = [len(prompt.ids) - 1 for prompt in prompts]
    spans = [prompt.idiom for prompt in prompts], [prompt.gloss for prompt in prompts]
    marks = torch.stack([subject.columns(span, lengths, mask.shape[1]) for span in spans], 1).float()
    tokens = subject.tensor([prompt.ids[-1:] for prompt in prompts])
    rows = list(range(len(prompts)))
    replies: list[list[int]] = [[] for _ in prompts]
    masses: list[list[Masses]] = [[] for _ in prompts]
    for _ in range(limit):
        mask = torch.nn.functional.pad(mask, (0, 1), value=1)
        logits, cache, weights = subject.forward(tokens, mask, cache, attention=True)
        tokens = logits.argmax(-1).to(mask.device)
        visible = {keys: over_keys(marks, mask.shape[1], keys).mT for keys in {w.shape[3] for w in weights}}
        step = torch.cat([w[:, :, 0].to(marks) @ visible[w.shape[3]] for w in weights], 1).cpu().numpy()
        for row, token, mass in zip(rows, tokens[:, 0].tolist(), step, strict=True):
            replies[row].append(token)
            masses[row].append(mass)
        going = [i for i, row in enumerate(rows) if not finished(subject, replies[row])]
        if not going:
            break
        if len(going) < len(rows):
            kept = subject.tensor(going)
            cache.reorder_cache(kept)
            rows, tokens, mask, marks = [rows[i] for i in going], tokens[kept], mask[kept], marks[kept]
    return [(reply, np.stack(mass)) for reply, mass in zip(replies, masses, strict=True)]
