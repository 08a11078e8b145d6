"""Guesses a reply's next tokens from its own text and from other replies, for the model to check."""

from collections import Counter
from collections.abc import Iterator

LONGEST_DRAFT = 24
_CONTEXTS = (12, 4, 2, 1)  # How many of the last tokens a guess is looked up by.
_MOST_ENTRIES = 2**17
_PROMPT_TAIL = 512
_OPENING = (-1,) * max(_CONTEXTS)  # The context of a reply's first token.

# For each context, the token that last followed it and how many times in a row (up to 3).
_Followers = dict[tuple[int, ...], tuple[int, int]]
# Whether a guess comes from the reply's own text, the length of its context, and that count.
_Kind = tuple[bool, int, int]


def _note(followers: _Followers, recent: tuple[int, ...], token: int) -> None:
    if len(followers) > _MOST_ENTRIES:
        followers.clear()
    for length in _CONTEXTS:
        last, streak = followers.get(recent[-length:], (token, 0))
        followers[recent[-length:]] = token, (min(streak + 1, 3) if last == token else 1)


def _then(recent: tuple[int, ...], token: int) -> tuple[int, ...]:
    return (*recent[1:], token)


class Habits:
    """What the replies of one call have written, and how often each kind of guess would have been right."""

    def __init__(self) -> None:
        self.followers: _Followers = {}
        self.tries: Counter[_Kind] = Counter()
        self.hits: Counter[_Kind] = Counter()


class Drafter:
    """Guesses for one reply."""

    def __init__(self, habits: Habits, prompt: list[int], written: list[int]) -> None:
        self._habits = habits
        self._own: _Followers = {}
        tail = prompt[-_PROMPT_TAIL:]
        followers = [(token, 1) for token in tail]
        for length in _CONTEXTS:
            contexts = zip(*(tail[start:] for start in range(length)), strict=False)
            self._own.update(zip(contexts, followers[length:], strict=False))
        self._recent = _OPENING
        for token in written:
            _note(self._own, self._recent, token)
            self._recent = _then(self._recent, token)

    def learn(self, token: int) -> None:
        for kind, guess in self._guesses(self._recent):
            self._habits.tries[kind] += 1
            self._habits.hits[kind] += guess == token
        _note(self._own, self._recent, token)
        _note(self._habits.followers, self._recent, token)
        self._recent = _then(self._recent, token)

    def draft(self, least_chance: float) -> Iterator[int]:
        """Guess on while the chance that every guess so far is right stays above `least_chance`."""
        recent, chance = self._recent, 1.0
        hits, tries = self._habits.hits, self._habits.tries
        while guesses := [(hits[kind] / (tries[kind] + 1), token) for kind, token in self._guesses(recent)]:
            best, token = max(guesses)
            if (chance := chance * best) < least_chance:
                return
            yield token
            recent = _then(recent, token)

    def _guesses(self, recent: tuple[int, ...]) -> Iterator[tuple[_Kind, int]]:
        """From each source, the guess with the longest context."""
        for followers in (self._own, self._habits.followers):
            for length in _CONTEXTS:
                if found := followers.get(recent[-length:]):
                    yield (followers is self._own, length, found[1]), found[0]
                    break
