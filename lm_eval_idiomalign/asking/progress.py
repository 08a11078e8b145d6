"""The progress bar of a batch of requests: rate, requests in flight, waits and tokens."""

from tqdm import tqdm

from lm_eval_idiomalign.core.replies import Reply


class AskingProgress:
    def __init__(self, server: str, total: int) -> None:
        # A game sends many short batches, which would each leave a bar.
        self._bar = tqdm(
            desc=f"Asking {server}", total=total, unit=" replies", delay=1, miniters=0, smoothing=0
        )
        self.waits = self._input = self._output = 0

    def __enter__(self) -> "AskingProgress":
        return self

    def __exit__(self, *_: object) -> None:
        self.show(0, 0)
        self._bar.close()

    def count(self, result: object) -> None:
        if isinstance(result, Reply) and result.tokens:
            self._input += result.tokens.input
            self._output += result.tokens.output
        self._bar.update()

    def clear(self) -> None:
        """Free the bar's line for a message. The next `show` draws it again."""
        self._bar.clear()

    def show(self, in_flight: int, pause: float) -> None:
        activity = f"waiting {pause:.0f} s" if pause > 0 and not in_flight else f"{in_flight} in flight"
        tokens = f"tokens {self._input:,} in, {self._output:,} out"
        self._bar.set_postfix_str(f"{activity}, {self.waits} waits, {tokens}", refresh=False)
        self._bar.update(0)
