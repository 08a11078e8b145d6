"""Writes many replies at once. A finished reply leaves the batch and new prompts take its place."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from itertools import islice

import torch

from lm_eval_idiomalign.inference.cohort import Cohort, Step
from lm_eval_idiomalign.inference.prefill import Prefiller
from lm_eval_idiomalign.inference.sampling import Sampler


@dataclass
class Reply:
    index: int
    prompt: list[int]
    limit: int
    tokens: list[int] = field(default_factory=list)


def write_replies(
    prefiller: Prefiller,
    sampler: Sampler,
    stopped: Callable[[list[int]], bool],
    batch_size: int,
    replies: Iterable[Reply],
) -> Iterator[Reply]:
    """Fill in each reply's tokens and yield it when it ends. Prompts share most when they come sorted."""
    waiting = iter(replies)
    running: dict[Cohort, list[Reply]] = {}
    while True:
        free = batch_size - sum(cohort.size for cohort in running)
        # Each cohort costs an attention call, so prompts wait until half the batch is free.
        if 2 * free >= batch_size and (joining := list(islice(waiting, free))):
            cohort, logits = _start(prefiller, joining)
            running[cohort] = joining
            advanced = [cohort]
        elif running:
            logits = _step(prefiller, running)
            advanced = list(running)
        else:
            return
        batch = [reply for cohort in advanced for reply in running[cohort]]
        chosen = sampler.choose(logits, (reply.prompt + reply.tokens for reply in batch))
        for reply, token in zip(batch, chosen, strict=True):
            reply.tokens.append(token)
        for cohort in advanced:
            members = running[cohort]
            alive = [
                len(r.tokens) < r.limit and r.tokens[-1] not in sampler.end_tokens and not stopped(r.tokens)
                for r in members
            ]
            yield from (reply for reply, goes_on in zip(members, alive, strict=True) if not goes_on)
            if not any(alive):
                del running[cohort]
            elif not all(alive):
                running[cohort] = [members[row] for row in cohort.keep(alive)]


def resume_replies(
    prefiller: Prefiller, replies: Iterable[Reply], settings: str, write: Callable[..., Iterator[Reply]]
) -> Iterator[Reply]:
    """`write`, but a greedy reply that an earlier call cut short under these settings goes on from there."""

    def resumed(reply: Reply) -> Reply:
        # The last token is chosen again, so that it meets the tests that end a reply.
        reply.tokens = prefiller.unfinished.take(settings, reply.prompt)[: reply.limit][:-1]
        return reply

    for reply in write(map(resumed, replies)):
        if len(reply.tokens) == reply.limit:
            prefiller.unfinished.keep(settings, reply.prompt, reply.tokens)
        yield reply


def _start(prefiller: Prefiller, replies: list[Reply]) -> tuple[Cohort, torch.Tensor]:
    prompts = [reply.prompt + reply.tokens for reply in replies]
    cohort = Cohort([len(prompt) for prompt in prompts], prefiller.cache)
    last_logits = []
    for part, pack, logits in prefiller.passes(prompts, [1] * len(prompts)):
        cohort.copy_prompts(part, pack.paths, prefiller.cache)
        last_logits.append(logits[[row for (row,) in pack.rows]])
    return cohort, torch.cat(last_logits)


def _step(prefiller: Prefiller, running: dict[Cohort, list[Reply]]) -> torch.Tensor:
    replies = [reply for members in running.values() for reply in members]
    tokens = [reply.tokens[-1] for reply in replies]
    positions = [len(reply.prompt) + len(reply.tokens) - 1 for reply in replies]
    return prefiller.model.logits(tokens, positions, range(len(replies)), Step(list(running)))
