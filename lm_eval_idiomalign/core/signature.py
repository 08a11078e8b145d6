"""A signature says how to reproduce a score. Scores with different signatures are different measures."""

from collections.abc import Mapping

Signature = dict[str, str]

RUN_FIELDS = (
    "fewshot",
    "chat",
    "system",
    "decoding",
    "server_defaults",
    "dropped",
    "mixture",
    "limits",
    "replies_from",
    "shown",
    "judge_check",
    "judge_chance",
    "max_void",
    "version",
)
"""The fields that say how the model was run, not what was measured."""


def with_scoring_version(signature: Signature) -> Signature:
    """The first stored signatures name no scoring version. Theirs is 1."""
    return signature | {"scoring_version": signature.get("scoring_version", "1")}


def format_signature(signature: Mapping[str, str]) -> str:
    return "|".join(f"{key}:{value}" for key, value in signature.items())
