"""Every reader of a reply."""

REVISIONS = {"reply": 1, "choice": 1, "ranking": 1, "idiom": 1, "move": 1, "verdict": 1}
"""Raise a reader's number with any change that can move a score. That raises the version of each task that
uses it. `reply` is `core.replies.spoken`, on which all the others build."""


def revisions(*readers: str) -> int:
    return sum(REVISIONS[name] for name in ("reply", *readers)) if readers else 0
