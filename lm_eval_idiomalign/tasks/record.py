"""What a run puts around each prompt, and what it saves of how the model was asked."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from lm_eval_idiomalign import __version__
from lm_eval_idiomalign.core.signature import Signature
from lm_eval_idiomalign.core.text import digest
from lm_eval_idiomalign.models.back_end import context_text
from lm_eval_idiomalign.models.tally import USAGE, Tally


@dataclass(frozen=True)
class Framing:
    system: str | None
    template: Callable[..., Any] | None
    chat: bool
    """Also without a template, where the back end takes only messages."""
    turns: bool
    """Whether each example is a turn of its own."""
    examples: int
    seed: int | None

    def render(self, text: str) -> Any:
        """`text` as a user's turn, with the chat template and the system instruction."""
        if not self.template:
            return f"{self.system}\n\n{text}" if self.system else text
        opening = [{"role": "system", "content": self.system}] if self.system else []
        return self.template([*opening, {"role": "user", "content": text}])

    @property
    def signed(self) -> Signature:
        turns = ",turns" if self.template and self.turns else ""
        return {
            "fewshot": f"{self.examples},seed={self.seed}{turns}" if self.examples else "0",
            "chat": "yes" if self.chat else "no",
            "system": digest(self.system, 8) if self.system else "none",
        }


def answering(template: Callable[..., Any]) -> Callable[..., Any]:
    """`template`, ending where an answer's text would start: after any think block that it opens."""

    def render(messages: list[dict[str, str]], add_generation_prompt: bool = True) -> Any:
        text = template([*messages, {"role": "assistant", "content": "ANSWER"}], add_generation_prompt=False)
        return text.rpartition("ANSWER")[0] if isinstance(text, str) else template(messages)

    return render


def run_record(
    subtask: str, framing: Framing, settings: Mapping[str, Any] | None, tally: Tally, judges: Sequence[Tally]
) -> tuple[Signature, dict[str, Any]]:
    """The signature's fields on how the model was run, and the rest of the subtask's metadata.

    `settings` are those of generation, if the subtask has any.
    """
    signed = {"limits": ",".join(f"{name}={limit:g}" for name, limit in tally.chosen_limits.items())}
    judges = [judge for judge in judges if subtask in judge.usage]
    dropped = [f"judge.{name}" for judge in judges for name in judge.dropped]
    metadata: dict[str, Any] = {"chat_frame": context_text(framing.render("{prompt}")), "model": tally.model}
    if settings is not None:
        sent = tally.sent(settings)
        signed["decoding"] = sent.describe(settings)
        metadata["token_cap"] = sent.least_cap or settings.get("max_gen_toks")
        signed["server_defaults"] = "yes" if sent.server_defaults else ""
        dropped += sent.dropped
    asked = [("model", tally), *(("judge", judge) for judge in judges)]
    signed["mixture"] = ",".join(
        f"{who}={len(own.served_as)}" for who, own in asked if len(own.served_as) > 1
    )
    signed |= {"dropped": ",".join(sorted(dropped)), "version": __version__}
    metadata |= usage_record(subtask, "usage", [tally]) | usage_record(subtask, "judge_usage", judges)
    metadata |= {"served_as": sorted(tally.served_as)} if tally.served_as else {}
    return framing.signed | {key: value for key, value in signed.items() if value}, metadata


def usage_record(subtask: str, key: str, tallies: Sequence[Tally]) -> dict[str, Any]:
    counts = sum((tally.usage.get(subtask, Counter()) for tally in tallies), Counter[str]())
    return {key: {name: counts[name] for name in USAGE}} if counts else {}
