"""The log-likelihood of continuations."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import NamedTuple

import torch

from lm_eval_idiomalign.inference.prefill import Prefiller

_SOFTMAX_ROWS = 16  # Normalised at a time, so that a pass never holds its logits twice.


class Continuation(NamedTuple):
    inputs: list[int]  # The context and all but the last target.
    targets: list[int]


def likelihoods(
    prefiller: Prefiller, continuations: Sequence[Continuation], softmax_dtype: torch.dtype | None
) -> Iterator[tuple[int, tuple[float, bool]]]:
    """Each continuation's index, log-likelihood and whether it is the greedy one, as they are ready."""
    order = sorted(range(len(continuations)), key=continuations.__getitem__)
    ordered = [continuations[index] for index in order]
    tensor = prefiller.model.tensor
    for part, pack, logits in prefiller.passes(
        [c.inputs for c in ordered], [len(c.targets) for c in ordered]
    ):
        scores = logits.to(softmax_dtype or logits.dtype)
        for block in scores.split(_SOFTMAX_ROWS):
            block.copy_(block.log_softmax(-1))
        rows = tensor([row for rows in pack.rows for row in rows])
        targets = tensor([token for continuation in ordered[part] for token in continuation.targets])
        chosen = scores[rows, targets].cpu().split([len(rows) for rows in pack.rows])
        greedy = iter((scores.argmax(-1)[rows] == targets).tolist())
        for index, terms in zip(order[part], chosen, strict=True):
            yield index, (float(terms.sum()), False not in list(islice(greedy, len(terms))))
