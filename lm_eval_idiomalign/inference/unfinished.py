"""Greedy replies that ran into their cap, so that asking again with a higher one continues them."""

import hashlib
from array import array
from collections import OrderedDict

_MOST_TOKENS = 2**24


class Unfinished:
    def __init__(self) -> None:
        self._replies: OrderedDict[bytes, array[int]] = OrderedDict()
        self._size = 0

    def keep(self, settings: str, prompt: list[int], tokens: list[int]) -> None:
        self.take(settings, prompt)
        self._replies[_key(settings, prompt)] = array("i", tokens)
        self._size += len(tokens)
        while self._size > _MOST_TOKENS:
            self._size -= len(self._replies.popitem(last=False)[1])

    def take(self, settings: str, prompt: list[int]) -> list[int]:
        tokens = list(self._replies.pop(_key(settings, prompt), ()))
        self._size -= len(tokens)
        return tokens


def _key(settings: str, prompt: list[int]) -> bytes:
    return hashlib.sha256(array("i", [len(prompt), *prompt]).tobytes() + settings.encode()).digest()
