"""Chooses each next token as `generate` would, with the processors that `generate` itself prepared."""

from collections.abc import Iterable
from typing import Any

import torch

# These treat each row alone, and care neither for its length nor for its place in the batch.
_ROW_WISE = {
    "EpsilonLogitsWarper",
    "EtaLogitsWarper",
    "InfNanRemoveLogitsProcessor",
    "LogitNormalization",
    "MinPLogitsWarper",
    "SuppressTokensLogitsProcessor",
    "TemperatureLogitsWarper",
    "TopKLogitsWarper",
    "TopPLogitsWarper",
    "TypicalLogitsWarper",
}
_PENALTY = "RepetitionPenaltyLogitsProcessor"
_CRITERIA = {"MaxLengthCriteria", "EosTokenCriteria"}


class Sampler:
    """Pass the class as `generate(custom_generate=...)`: it is handed the settings in place of decoding."""

    def __init__(
        self,
        model: Any,
        input_ids: torch.Tensor,
        logits_processor: Any,
        stopping_criteria: Any,
        generation_config: Any,
        **_model_arguments: Any,
    ) -> None:
        config = generation_config
        self._processors = logits_processor
        self.is_random = bool(config.do_sample)
        self.description = repr(vars(config))
        names = {type(processor).__name__ for processor in logits_processor}
        self._reads_history = _PENALTY in names
        ends = config.eos_token_id
        self.end_tokens = set() if ends is None else set(torch.as_tensor(ends).flatten().tolist())
        # In `generate`, a limit in the model's own generation config overrides the caller's.
        self.limit: int | None = config.max_new_tokens
        self.supported = (
            config.get_generation_mode().value in ("greedy_search", "sample")
            and names <= _ROW_WISE | {_PENALTY}
            and {type(criterion).__name__ for criterion in stopping_criteria} <= _CRITERIA
            and config.num_return_sequences == 1
            and config.cache_implementation in (None, "dynamic", "static")
            and not (config.token_healing or config.return_dict_in_generate)
        )

    def choose(self, logits: torch.Tensor, histories: Iterable[list[int]]) -> list[int]:
        scores = logits.float()
        rows = list(histories) if self._reads_history else [[]] * len(scores)
        longest = max(map(len, rows))
        # Repeating a token that a row already has adds no penalty.
        aligned = [row[:1] * (longest - len(row)) + row for row in rows]
        scores = self._processors(torch.tensor(aligned, dtype=torch.long, device=scores.device), scores)
        tokens = torch.multinomial(scores.softmax(-1), 1)[:, 0] if self.is_random else scores.argmax(-1)
        return tokens.tolist()
