"""How many tokens a reply may take: enough to reason, never so many that the prompt is cut."""

import zlib

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import thinking
from lm_eval_idiomalign.harness.back_ends import pictures
from lm_eval_idiomalign.models.back_end import BackEnd, Context, context_text

FIRST_STAGE = 256
_LEAST_ROOM = 16
_SPECIAL_TOKENS = 8
_LOOP_COMPRESSION = 4.5
"""Prose compresses about 2 to 1, a list of options 3 to 1."""


def fit_cap(back_end: BackEnd, context: Context, picture: bytes | None, wanted: int) -> int:
    """`wanted`, or less if the window is smaller. It depends on no other prompt, so neither does a reply."""
    window = back_end.window
    if window is None or not back_end.cuts_prompts:
        return wanted
    text = context_text(context)
    if back_end.is_seq2seq:
        check_fits(back_end, text)
        return min(wanted, window)
    if picture is None and _most_tokens(text) + wanted <= window:
        return wanted
    length = pictures.count_tokens(back_end, text, picture) if picture else back_end.count_tokens(text)
    room = window - length - 1
    if room < min(wanted, _LEAST_ROOM):
        raise _too_long(length, window)
    # Rounded, because only requests with the same cap share a batch.
    return wanted if room >= wanted else room - room % (FIRST_STAGE if room >= FIRST_STAGE else _LEAST_ROOM)


def check_fits(back_end: BackEnd, text: str) -> None:
    window = back_end.window
    if window is not None and _most_tokens(text) > window and (n := back_end.count_tokens(text)) > window:
        raise _too_long(n, window)


def used_up(back_end: BackEnd, reply: str, cap: int, *, roughly: bool = False) -> bool:
    """Whether a local model's reply ran into its cap. Decoded text can encode to slightly fewer tokens."""
    least = cap - cap // (4 if roughly else 32)
    return len(reply.encode()) >= least and back_end.count_tokens(reply, add_special_tokens=False) >= least


def next_stage(reply: str, cap: int) -> int | None:
    """The cap to try after a greedy reply ran into `cap`; None if it only repeats itself."""
    tail = reply.encode()[-2000:]
    if len(tail) > _LOOP_COMPRESSION * len(zlib.compress(tail)):
        return None
    return cap * (16 if thinking(reply) else 4)


def _most_tokens(text: str) -> int:
    return len(text.encode()) + _SPECIAL_TOKENS


def _too_long(length: int, window: int) -> IdiomAlignError:
    return IdiomAlignError(
        f"A prompt of {length} tokens leaves no room for a reply in the model's window of {window}, and the "
        "harness would cut its start. Raise max_length in the model's arguments, or use fewer examples."
    )
