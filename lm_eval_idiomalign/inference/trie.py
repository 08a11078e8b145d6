"""Which slot of the cache holds each token of each recent prefix."""

from collections import OrderedDict
from collections.abc import Sequence

_ROOT = -1


class Trie:
    """Forgets the least recently used tokens. Paths are marked from the end, so parents go last."""

    def __init__(self, capacity: int) -> None:
        self.capacity = capacity
        self._children: dict[tuple[int, int], int] = {}
        self._edges: OrderedDict[int, tuple[int, int]] = OrderedDict()

    def find(self, tokens: Sequence[int]) -> list[int]:
        """The slots of the longest prefix that is held."""
        path = []
        slot = _ROOT
        for token in tokens:
            if (child := self._children.get((slot, token))) is None:
                break
            path.append(slot := child)
        return path

    def extend(self, found: list[int], tokens: Sequence[int]) -> list[int]:
        """The slots of all the tokens, given those that `find` returned."""
        self._mark_used(found)
        path = list(found)
        for token in tokens[len(found) :]:
            slot = len(self._edges)
            if slot == self.capacity:
                slot, oldest = self._edges.popitem(last=False)
                del self._children[oldest]
            edge = (path[-1] if path else _ROOT, token)
            self._children[edge], self._edges[slot] = slot, edge
            path.append(slot)
        self._mark_used(path)
        return path

    def _mark_used(self, path: list[int]) -> None:
        for slot in reversed(path):
            self._edges.move_to_end(slot)
