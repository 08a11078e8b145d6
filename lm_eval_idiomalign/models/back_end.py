"""What differs between the harness's back ends, asked in one place."""

import json
import re
import sys
from collections.abc import Mapping
from contextlib import suppress
from datetime import datetime, timedelta
from functools import cached_property
from typing import Any

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.replies import opens_thinking

PLACEHOLDER = "<image>"
_DATE_FORM = re.compile(r"""strftime_now\(\s*["']([^"']+)""")

Context = Any
"""A rendered prompt: text, or an API back end's list of messages."""


class BackEnd:
    def __init__(self, lm: Any, arguments: Mapping[str, Any] | None = None) -> None:
        """`arguments` are those that the user gave it."""
        self.lm, self._arguments = lm, arguments or {}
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
        if self.is_a("SGLangLM") and not self.lm._max_length:  # The harness looks in an older place.
            engine = self.lm.model.tokenizer_manager
            return int(getattr(engine, "max_req_len", None) or engine.model_config.context_len)
        if hasattr(self.lm, "tok_encode") and not (self.is_api and self.lm.tokenizer is None):
            with suppress(NotImplementedError, AttributeError):
                return int(self.lm.max_length)
        return None

    @property
    def hides_window(self) -> bool:
        """Whether we do not know its window: a server's, or the harness's fallback for a local model."""
        return self.is_server or (self.is_local and self.window == getattr(self.lm, "_DEFAULT_MAX_LENGTH", 0))

    @property
    def cuts_prompts(self) -> bool:
        """Whether it makes room for the reply by dropping the start of the prompt."""
        return self.window is not None and (not self.is_api or bool(self.lm.tokenized_requests))

    @cached_property
    def first_tokens(self) -> list[int]:
        """What `hf` would put before a text, on the back ends that leave it out or put it there twice."""
        sends_ids = self.is_a("SGLangLM", "LocalCompletionsAPI") and self.cuts_prompts
        tokenizer: Any = self.lm.tokenizer if sends_ids else None
        if not hasattr(tokenizer, "bos_token_id") or self._arguments.get("add_bos_token") is False:
            return []
        whole = self._server_tokens("a") if hasattr(tokenizer, "tokenizer_info") else tokenizer.encode("a")
        asked_for = [tokenizer.bos_token_id] if self.lm.add_bos_token and tokenizer.bos_token else []
        return list(whole[: whole.index(self._bare_tokens("a")[0])] or asked_for)

    def encode(self, text: str, **options: Any) -> Any:
        """The tokens that `hf` would use."""
        if not self.first_tokens:
            return self.lm.tok_encode(text, **options)
        return ([] if text.startswith(self._first_mark) else self.first_tokens) + self._bare_tokens(text)

    def count_tokens(self, text: str, **options: Any) -> int:
        return len(self.encode(text, **options))

    def stored_as(self, context: Context) -> str:
        """A prompt in a key. Where the harness's own tokens are wrong, replies to those are not found."""
        text = context_text(context)
        wrong = self.first_tokens and text.startswith(self._first_mark) == bool(self.lm.add_bos_token)
        return f"\0{text}" if wrong else text

    def thinks_after(self, context: Context) -> bool:
        """Whether it is set up to start its reply by thinking."""
        return bool(getattr(self.lm, "enable_thinking", None)) or opens_thinking(context_text(context))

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

    def check_stays_loaded(self) -> None:
        if self.is_a("VLLM") and self.lm.data_parallel_size > 1:
            raise IdiomAlignError(
                "With data_parallel_size, vllm loads the model again for each round of a game or a judge. "
                "Start `vllm serve MODEL --data-parallel-size N`, and use local-chat-completions."
            )

    def undated(self, text: str) -> str:
        """`text` without the date that a chat template put in, so that a stored reply outlives midnight."""
        for date, form in self._dates():
            text = text.replace(date, form, 1)
        return text

    @cached_property
    def _first_mark(self) -> str:
        """A chat template may have written it."""
        return str(self.lm.tokenizer.decode(self.first_tokens[:1]))

    def _bare_tokens(self, text: str) -> list[int]:
        return list(self.lm.tokenizer(text, add_special_tokens=False)["input_ids"])

    def _server_tokens(self, text: str) -> list[int]:
        """The harness always asks a server's own tokenizer to add nothing."""
        post, url = self.lm.tokenizer._request_with_retries, f"{self.lm.tokenizer.base_url}/tokenize"
        return list(post("POST", url, json={"prompt": text, "add_special_tokens": True}).json()["tokens"])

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
