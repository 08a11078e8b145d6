"""The causal chain of a response: the first half of the paper's judge, built once for each item."""

from collections.abc import Sequence

from lm_eval_idiomalign.core.replies import Ask, Question, spoken
from lm_eval_idiomalign.lotbench.items import MAX_TEXT, Joke

_MIN_LENGTH = 20

_PROMPT = """\
Scene: {joke.caption}
Witty response: {response}
Key words: {joke.answer}
Why it works: {joke.explanation}

Write three lines and nothing else. First the causal chain from the scene to the key words, in three to five \
short steps joined by " -> ". Then "Idea:" and the leap of thought that makes the response work. Then \
"Function:" and what the key words do in the scene.
Chain:"""


def chain_prompt(joke: Joke) -> str:
    return _PROMPT.format(joke=joke, response=joke.filled())


def build_chains(jokes: Sequence[Joke], ask: Ask) -> list[str]:
    return [read_chain(reply) for reply in ask([Question(chain_prompt(joke)) for joke in jokes])]


def read_chain(reply: str) -> str:
    """The chain in a reply; "" if that was cut off, next to empty or too long."""
    said = spoken(reply)
    lines = (" ".join(line.split()) for line in said.text.removeprefix("Chain:").splitlines())
    chain = "\n".join(filter(None, lines))
    return chain if _MIN_LENGTH <= len(chain) <= MAX_TEXT and not said.cut else ""
