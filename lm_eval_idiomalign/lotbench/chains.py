"""The causal chain of a response: the first half of the paper's judge, built once for each item."""

from collections.abc import Sequence

from lm_eval_idiomalign.core.replies import Ask, Forget, Question, spoken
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


def ask_for_chains(jokes: Sequence[Joke], ask: Ask, forget: Forget) -> list[str]:
    """The replies. One that holds no chain is not stored for a later run."""
    questions = [Question(_PROMPT.format(joke=joke, response=joke.filled())) for joke in jokes]
    replies = ask(questions)
    forget([question for question, reply in zip(questions, replies, strict=True) if not read_chain(reply)])
    return replies


def read_chain(reply: str) -> str:
    """The chain in a reply; "" if that was cut off, next to empty or too long."""
    said = spoken(reply)
    lines = (" ".join(line.split()) for line in said.text.removeprefix("Chain:").splitlines())
    chain = "\n".join(filter(None, lines))
    return chain if _MIN_LENGTH <= len(chain) <= MAX_TEXT and not said.cut else ""
