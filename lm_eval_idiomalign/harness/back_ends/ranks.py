"""Keeps several ranks in step, since a back end's calls can be collective."""

from typing import Any

from lm_eval_idiomalign.harness.compat.back_ends import instance, mended
from lm_eval_idiomalign.models.back_end import BackEnd


def anyone(lm: Any, flag: bool) -> bool:
    """Whether `flag` is true on any rank. Every rank must call this."""
    if lm.world_size == 1:
        return flag
    import torch

    return bool(lm.all_gather(torch.tensor(int(flag), device=lm.device)).sum())


def gathered(lm: Any, value: Any) -> list[Any]:
    """Every rank's `value` on the first rank, and its own on the others. Every rank must call this."""
    return (lm.gather_object(value, dst=0) if lm.world_size > 1 else None) or [value]


def wait_for_others(back_end: BackEnd) -> None:
    """Send dummy requests until every rank is done, since ranks must call the model equally often."""
    while anyone(back_end.lm, False):
        settings = {"until": [], "max_gen_toks": 1, "temperature": 0.0}
        with mended(back_end, 1):
            back_end.lm.generate_until([instance("generate_until", (back_end.as_message("."), settings))])
