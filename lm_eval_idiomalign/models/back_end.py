"""What differs between the harness's back ends, asked in one place."""

import json
import re
import sys
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from lm_eval_idiomalign.core.errors import IdiomAlignError

PLACEHOLDER = "<image>"
_DATE_FORM = re.compile(r"""strftime_now\(\s*["']([^"']+)""")

Context = Any
"""A rendered prompt: text, or an API back end's list of messages."""


class BackEnd:
    def __init__(self, lm: Any) -> None:
        self.lm = lm
        # By name, because importing a back end imports its libraries.
        self._classes = {base.__name__ for base in type(lm).__mro__}
        self.is_api = self.is_a("TemplateAPI")
        self.is_server = self.is_api or isinstance(getattr(lm, "base_url", None), str)
        self.is_local = self.is_a("TemplateLM") and not self.is_server
        self.is_chat_only = self.is_a("LocalChatCompletion", "AnthropicChat")
        self.is_seq2seq = getattr(lm, "backend", None) == "seq2seq"

    def is_a(self, *class_names: str) -> bool:
        return not self._classes.isdisjoint(class_names)

    @property
    def name(self) -> str:
        """The model's name as its user gave it."""
        arguments = getattr(self.lm, "model_args", None)
        names = [getattr(self.lm, "pretrained", None), getattr(self.lm, "model", None)]
        if isinstance(arguments, dict):
            names += [arguments.get("model"), arguments.get("model_path")]  # vllm, sglang
        return next((name for name in names if isinstance(name, str)), type(self.lm).__name__)

    @property
    def has_chat_template(self) -> bool:
        return self.is_chat_only or bool(self._chat_template)

    @property
    def seed(self) -> int | None:
        """What `--seed` gave torch. The other back ends hold their seed among their settings."""
        return sys.modules["torch"].initial_seed() if self.is_a("HFLM") else None

    @cached_property
    def window(self) -> int | None:
        """The length to which the harness cuts token lists; None if it sends prompts whole."""
        if hasattr(self.lm, "tok_encode") and not (self.is_api and self.lm.tokenizer is None):
            with suppress(NotImplementedError, AttributeError):
                return int(self.lm.max_length)
        return None

    @property
    def cuts_prompts(self) -> bool:
        """Whether it makes room for the reply by dropping the start of the prompt."""
        return self.window is not None and (not self.is_api or bool(self.lm.tokenized_requests))

    def count_tokens(self, text: str, **options: Any) -> int:
        return len(self.lm.tok_encode(text, **options))

    def as_message(self, context: Context) -> Context:
        """Chat APIs take only messages, with or without `--apply_chat_template`."""
        if self.is_chat_only and isinstance(context, str):
            return self.lm.apply_chat_template([{"role": "user", "content": context}])
        return context

    def with_placeholder(self, text: str, has_picture: bool) -> str:
        """`text` with a slot for its picture, and none that a model's earlier reply could have put there."""
        for token in {PLACEHOLDER, getattr(self.lm, "image_token", None) or PLACEHOLDER}:
            text = text.replace(token, f"{token[0]} {token[1:]}")
        return PLACEHOLDER + text if has_picture and not self.is_api else text

    def check_takes_pictures(self, hint: str) -> None:
        kind = type(self.lm)
        somebodys_own = not kind.__module__.startswith("lm_eval.") and not self.is_api
        # Every API back end claims MULTIMODAL, though the completion ones would send the picture as text.
        stock = self.is_a("HFMultimodalLM", "VLLM_VLM", "LocalChatCompletion")
        if not (stock or (somebodys_own and getattr(self.lm, "MULTIMODAL", False))):
            raise IdiomAlignError(
                f"The back end {kind.__name__} cannot take pictures; hf-multimodal, vllm-vlm and the "
                f"OpenAI-compatible chat back ends can. {hint}"
            )

    def undated(self, text: str) -> str:
        """`text` without the date that a chat template put in, so that a stored reply outlives midnight."""
        for date, form in self._dates():
            text = text.replace(date, form, 1)
        return text

    def _dates(self) -> list[tuple[str, str]]:
        # Yesterday too: a prompt may have been rendered before midnight.
        days = (datetime.now() - timedelta(days=back) for back in (0, 1)) if self._date_forms else ()
        return [(day.strftime(form), form) for day in days for form in self._date_forms]

    @cached_property
    def _date_forms(self) -> list[str]:
        return [form for form in _DATE_FORM.findall(str(self._chat_template)) if form.count("%") > 1]

    @property
    def _chat_template(self) -> Any:
        if not self.is_a("TemplateLM"):  # `dummy` would download a tokenizer.
            return None
        holders = (getattr(self.lm, name, None) for name in ("processor", "tokenizer"))
        return next(filter(None, (getattr(each, "chat_template", None) for each in holders)), None)


def context_text(context: Context) -> str:
    return context if isinstance(context, str) else getattr(context, "prompt", None) or json.dumps(context)


# What a model's generation_config could change in decoding. No other back end reads that file.
_MODEL_PREFERENCES = (
    *("do_sample", "temperature", "top_k", "top_p", "top_h", "min_p", "typical_p", "epsilon_cutoff"),
    *("eta_cutoff", "repetition_penalty", "encoder_repetition_penalty", "no_repeat_ngram_size"),
    *("encoder_no_repeat_ngram_size", "num_beams", "length_penalty", "early_stopping", "penalty_alpha"),
    *("min_length", "min_new_tokens", "max_new_tokens"),
)


def model_preferences(lm: Any) -> dict[str, Any]:
    """The decoding settings in which an `hf` model's generation_config departs from the library's."""
    config = getattr(lm.model, "generation_config", None)
    neutral = type(config)()
    names = (name for name in _MODEL_PREFERENCES if hasattr(neutral, name))
    return {name: getattr(config, name) for name in names if getattr(config, name) != getattr(neutral, name)}
