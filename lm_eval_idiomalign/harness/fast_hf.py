"""`--model idiomalign-hf`: the harness's `hf`, with its arguments and answers, computing each prefix once."""

# ruff: noqa: E402
from lm_eval_idiomalign.core.errors import IdiomAlignError, log, require
from lm_eval_idiomalign.embedding.onednn import use_onednn

for _module in ("torch", "transformers", "accelerate"):
    require(_module, "hf", "--model idiomalign-hf")

from collections.abc import Callable, Iterator, Sequence
from functools import cached_property
from typing import Any

import torch
from lm_eval.models.huggingface import HFLM
from lm_eval.models.utils import (
    handle_stop_sequences,
    has_bos_prefix,
    normalize_gen_kwargs,
    postprocess_generated_text,
)
from lm_eval.models.utils_hf import stop_sequences_criteria
from tqdm import tqdm

from lm_eval_idiomalign.inference.decoding import ReplyWriter, TokenReply, resume_replies
from lm_eval_idiomalign.inference.likelihood import Continuation, likelihoods
from lm_eval_idiomalign.inference.prefill import Prefiller, free_bytes, keep_freed_memory
from lm_eval_idiomalign.inference.sampling import Sampler
from lm_eval_idiomalign.inference.support import Unsupported, open_prefiller

# Requests are tokenised this many at a time, so that memory does not grow with the call.
_CHUNK = 1024


def _chunks(indices: list[int]) -> Iterator[list[int]]:
    return (indices[start : start + _CHUNK] for start in range(0, len(indices), _CHUNK))


class PrefixSharingLM(HFLM):
    def __init__(self, *args: Any, prefix_cache_mb: float | None = None, **kwargs: Any) -> None:
        if prefix_cache_mb is not None and not (
            isinstance(prefix_cache_mb, int | float) and prefix_cache_mb >= 0
        ):
            raise IdiomAlignError(f"prefix_cache_mb is a number of megabytes, not {prefix_cache_mb!r}.")
        self._prefix_cache_mb = prefix_cache_mb
        self._encoded: dict[str, list[int]] = {}
        super().__init__(*args, **kwargs)

    @cached_property
    def prefiller(self) -> Prefiller | None:
        """None where the model takes the stock path."""
        try:
            if self.backend != "causal":
                raise Unsupported("it is an encoder-decoder")
            with torch.inference_mode():
                prefiller = open_prefiller(self.model, self.mixed_precision_dtype, self._prefix_cache_mb)
        except Unsupported as reason:
            log.warning(f"idiomalign-hf runs this model as --model hf does, because {reason}.")
            return None
        # A model that the caller passed in may yet be trained, so it stays as it is.
        if isinstance(self.pretrained, str) and self.mixed_precision_dtype is None:
            use_onednn(self.model)
        keep_freed_memory()
        return prefiller

    def _progress(self, requests: Sequence[Any], kind: str, disable: bool) -> Any:
        return tqdm(total=len(requests), desc=f"Running {kind} requests", disable=disable or self.rank != 0)

    def _encode_all(self, texts: set[str], bos: str | None, **options: Any) -> dict[str, list[int]]:
        """Text that opens with `bos` gets no second one."""
        with_bos = {text for text in texts if has_bos_prefix(text, bos)}
        encoded: dict[str, list[int]] = {}
        for group, special in ((list(with_bos), False), (list(texts - with_bos), self.add_bos_token)):
            if group:
                flag = {} if special is None else {"add_special_tokens": special}
                batch = self.tokenizer(group, return_attention_mask=False, **flag, **options)
                encoded.update(zip(group, batch["input_ids"], strict=True))
        return encoded

    def tok_encode(self, string: str, *args: Any, **kwargs: Any) -> list[int]:
        if string in self._encoded and not (args or kwargs):
            return self._encoded[string]
        return super().tok_encode(string, *args, **kwargs)

    def loglikelihood(self, requests: list[Any], disable_tqdm: bool = False) -> list[tuple[float, bool]]:
        if self.prefiller is None or self.enable_thinking:
            return super().loglikelihood(requests, disable_tqdm)
        answers: list[Any] = [None] * len(requests)
        with torch.inference_mode(), self._progress(requests, "loglikelihood", disable_tqdm) as progress:
            self.prefiller.begin_call()
            for chunk in _chunks(sorted(range(len(requests)), key=lambda index: requests[index].args)):
                continuations = self._continuations([requests[index].args for index in chunk])
                for place, answer in likelihoods(self.prefiller, continuations, self.softmax_dtype):
                    answers[chunk[place]] = answer
                    self.cache_hook.add_partial("loglikelihood", requests[chunk[place]].args, answer)
                    progress.update()
        return answers

    def _continuations(self, pairs: list[tuple[str, str]]) -> list[Continuation]:
        texts = {text for context, ending in pairs for text in (context.rstrip(), context + ending)}
        self._encoded = self._encode_all(texts, self.tokenizer.decode(self.prefix_token_id))
        window = self.max_length
        try:
            return [self._continuation(context, ending, window) for context, ending in pairs]
        finally:
            self._encoded = {}

    def _continuation(self, context: str, ending: str, window: int) -> Continuation:
        if context:
            before, targets = self._encode_pair(context, ending)
        else:
            before, targets = [self.prefix_token_id], self.tok_encode(ending, add_special_tokens=False)
            targets = targets[1:] if targets[:1] == before else targets
        if not (before and 0 < len(targets) <= window):
            raise IdiomAlignError(
                f"Cannot score {ending[:40]!r} after {context[-40:]!r}: the context has {len(before)} "
                f"tokens and the continuation {len(targets)}. Each needs at least 1, and the continuation "
                f"at most {window}."
            )
        return Continuation(self._truncate((before + targets)[:-1], window), targets)

    def _truncate(self, tokens: list[int], room: int) -> list[int]:
        if len(tokens) > room:
            log.warning(f"An input of {len(tokens)} tokens is cut from the left to the {room} that fit.")
        return tokens[-room:]

    def generate_until(self, requests: list[Any], disable_tqdm: bool = False) -> list[str]:
        if self.prefiller is None:
            return super().generate_until(requests, disable_tqdm)
        groups: dict[str, tuple[dict[str, Any], dict[int, int]]] = {}
        for index, request in enumerate(requests):
            settings = normalize_gen_kwargs(request.args[1], self.max_gen_toks)
            limit = settings.pop("max_gen_toks")
            groups.setdefault(repr(sorted(settings.items())), (settings, {}))[1][index] = limit
        texts = [""] * len(requests)
        with self._progress(requests, "generate_until", disable_tqdm) as progress:
            for settings, limits in groups.values():
                for index, text in self._generate(self.prefiller, requests, settings, limits):
                    texts[index] = text
                    progress.update()
        return texts

    @torch.inference_mode()
    def _generate(
        self, prefiller: Prefiller, requests: list[Any], settings: dict[str, Any], limits: dict[int, int]
    ) -> Iterator[tuple[int, str]]:
        """Answer the requests that share these settings. `limits` gives each one's index and token cap."""
        eos = self.tok_decode(self.eot_token_id, skip_special_tokens=False)
        until = handle_stop_sequences(settings.pop("until", None), eos=eos)
        sampler = self._sampler(settings)
        if sampler is None or not all(0 < limit < self.max_length for limit in set(limits.values())):
            log.warning("idiomalign-hf runs these generation settings as --model hf does.")
            yield from zip(limits, super().generate_until([requests[i] for i in limits]), strict=True)
            return
        prefiller.begin_call()
        replies = self._blank_replies(requests, limits, sampler)
        longest = max(len(requests[index].args[0].encode()) + limit for index, limit in limits.items())
        batch_size = self._replies_at_once(prefiller, min(longest, self.max_length))
        write = ReplyWriter(prefiller, sampler, self._stop_test(until), batch_size).write
        described = repr([sampler.description, until])
        for reply in (
            write(replies) if sampler.is_random else resume_replies(prefiller, replies, described, write)
        ):
            text = self._reply_text(reply.tokens, until)
            self.cache_hook.add_partial("generate_until", requests[reply.index].args, text)
            yield reply.index, text

    def _sampler(self, settings: dict[str, Any]) -> Sampler | None:
        if settings.keys() - vars(self.model.generation_config).keys() or "max_length" in settings:
            return None
        prompt = torch.ones((1, 1), dtype=torch.long, device=self.device)
        sampler = self._model_generate(
            prompt, self.max_length, [], attention_mask=prompt, custom_generate=Sampler, **settings
        )
        return sampler if sampler.supported else None

    def _replies_at_once(self, prefiller: Prefiller, most_tokens: int) -> int:
        if self.batch_size != "auto":
            return int(self.batch_size)
        fitting = free_bytes(self.device) // 2 // (prefiller.bytes_per_token * most_tokens)
        return max(1, min(self.max_batch_size or fitting, fitting))

    def _blank_replies(
        self, requests: list[Any], limits: dict[int, int], sampler: Sampler
    ) -> Iterator[TokenReply]:
        window = self.max_length
        for chunk in _chunks(sorted(limits, key=lambda index: requests[index].args[0])):
            prompts = {requests[index].args[0] for index in chunk}
            encoded = self._encode_all(prompts, self.tokenizer.bos_token, truncation=self.truncation)
            for index in chunk:
                if not (prompt := encoded[requests[index].args[0]]):
                    raise IdiomAlignError("A prompt has no tokens, so the model has nothing to continue.")
                yield TokenReply(
                    index, self._truncate(prompt, window - limits[index]), sampler.limit or limits[index]
                )

    def _stop_test(self, until: list[str]) -> Callable[[list[int]], bool]:
        criteria = stop_sequences_criteria(self.tokenizer, until, 0, 1)
        decode = self.tokenizer.decode
        return lambda tokens: any(c.sequence in decode(tokens[-c.sequence_id_len :]) for c in criteria)

    def _reply_text(self, tokens: list[int], until: list[str]) -> str:
        end = self.think_end_token
        if not isinstance(end, int):
            return postprocess_generated_text(self.tok_decode(tokens), until, end)
        if end in tokens:
            tokens = tokens[len(tokens) - tokens[::-1].index(end) :]
        return postprocess_generated_text(self.tok_decode(tokens).lstrip(), until, None)
