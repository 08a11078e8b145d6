"""What follows a run: its result, the comparison with another, the submission and its verification."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from lm_eval_idiomalign.results.comparing import Comparison, Given


def compare(old: "Given", new: "Given") -> "Comparison":
    """The paired differences of two runs, each a path or the dict of `simple_evaluate`."""
    # Every run imports this package, and needs none of that.
    from lm_eval_idiomalign.results import comparing

    return comparing.compare(old, new)
