"""One person's way through an item set. The judge is asked in the background, and no mishap costs a round."""

import re
import sys
import threading
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Literal

from lm_eval_idiomalign.core.secrets import hide_in_error
from lm_eval_idiomalign.core.text import comparison_form, digest
from lm_eval_idiomalign.lotbench.game import referee
from lm_eval_idiomalign.lotbench.items import LotItem
from lm_eval_idiomalign.lotbench.play.progress import PlayFolder
from lm_eval_idiomalign.lotbench.prompts import REFUSED_BECAUSE
from lm_eval_idiomalign.lotbench.rules import Game
from lm_eval_idiomalign.readers.question import question_fault

Action = Literal["play", "skip", "take_back", "give_up", "ask_again", "next"]

_QUESTION = re.compile(
    r"[?？؟]\W*$|(?:[吗嗎]|[でま]すか)$|^(?:is|are|does) the\b"
    r"|^(?:is|are|was|were|do|does|did|can|could|would|will|has) (?:it|they|s?he|this|that|there|you)\b",
    re.I,
)
"""Other text in the question's box is a guess that came too early."""


class Sitting:
    """Plays `items` in order, once each. Hold `lock` to read it from another thread."""

    def __init__(self, folder: PlayFolder, items: Sequence[LotItem]) -> None:
        self.folder, self.match, self.items = folder, folder.match, items
        self.lock = threading.Condition()
        self.position = self._next_open()
        self.notice = ""
        self.drafts: dict[str, str] = {}
        """The text to put back in the box, by the step that it was meant for."""
        self.resumed = folder.last_played is not None
        """True until the first move of a sitting that found a saved game."""
        self._asking: threading.Thread | None = None
        self._last: tuple[str, Action, str] | None = None
        if not self.finished and self.game.awaits_judge:
            self._ask_judge()

    @property
    def finished(self) -> bool:
        return self.position == len(self.items)

    @property
    def item(self) -> LotItem:
        return self.items[self.position]

    @property
    def game(self) -> Game:
        return self.folder.games.get(self.item.id) or self.match.start(self.item)

    @property
    def waiting(self) -> bool:
        """Whether the judge has a move and has not replied yet."""
        return self._asking is not None

    @property
    def turn(self) -> str:
        """Names the present state, so that a form from an old tab plays nothing. It shows no hidden text."""
        return "end" if self.finished else digest([self.position, self.game.episode])

    def act(self, turn: str, action: Action, text: str = "") -> None:
        """Do what the person asked for on the page of `turn`, or leave a notice that says why not."""
        text = text.strip()
        with self.lock:
            if turn != self.turn:
                if (turn, action, text) != self._last:  # A form that was sent twice needs no notice.
                    self._out_of_date(text)
                return
            self.notice, self.resumed, self._last = "", False, (turn, action, text)
            if not self.finished:
                self._saving(self._do, action, text)

    def wait(self, seconds: float) -> None:
        """Return once the judge has replied, or after `seconds`."""
        with self.lock:
            self.lock.wait_for(lambda: not self.waiting, seconds)

    def _do(self, action: Action, text: str) -> None:
        game = self.game
        if game.step == "over":
            if action == "next":
                self.position, self.drafts = self._next_open(), {}
        elif action == "give_up":
            self._save(game.taken_back().given_up())
        elif not game.awaits_judge:
            if action == "play":
                self._play(game, text)
            elif action == "skip" and game.step == "question":
                self._save(game.skipped())
                self._keep(text)
                self.drafts.pop("question", None)
        elif action == "take_back":
            self._hand_back(game, "")
        elif action == "ask_again":
            self._ask_judge()

    def _play(self, game: Game, text: str) -> None:
        if game.step == "question" and text and not _QUESTION.search(text):
            self._keep(text)
            self.notice = (
                f"“{text}” is kept as your next guess. First ask a question that ends in “?”, or skip it."
            )
            return
        self.drafts[game.step] = text
        if game.step == "answer":
            moved = game.answered(text, typed=True)
            tried = {comparison_form(played.answer, game.item.lang) for played in game.rounds}
            repeated = comparison_form(text, game.item.lang) in tried
            reason = "you have tried that" if repeated else REFUSED_BECAUSE.get(str(moved.rounds[-1].verdict))
        else:
            moved, reason = game.asked(text, typed=True), question_fault(" ".join(text.split()))
        if reason:
            self.notice = f"Not played: {reason}. That cost you nothing."
            return
        self._save(moved)
        del self.drafts[game.step]
        if moved.awaits_judge:
            self._ask_judge()

    def _out_of_date(self, text: str) -> None:
        what = f"“{text}” was not played" if text else "nothing was done"
        self.notice = f"That page was out of date, so {what}. This is where the game stands."
        self._keep(text)

    def _keep(self, text: str) -> None:
        if text:
            self.drafts["question" if _QUESTION.search(text) else "answer"] = text

    def _hand_back(self, game: Game, message: str) -> None:
        last = game.rounds[-1]
        self._save(game.taken_back())
        self.drafts[self.game.step] = last.answer if game.step == "verdict" else str(last.question)
        self.notice = message

    def _save(self, game: Game) -> None:
        self.folder.save(game)
        self._asking = None  # A verdict that is still on its way is for a move that no longer stands.

    def _ask_judge(self) -> None:
        # A daemon, so that Ctrl+C does not wait for a judge that hangs.
        self._asking = threading.Thread(target=self._judge, args=(self.game, self.item), daemon=True)
        self._asking.start()

    def _judge(self, game: Game, item: LotItem) -> None:
        judged = None
        try:
            # A copy has no memory, so a move that the judge refused is put to it anew.
            [judged] = referee(replace(self.match.judge), [game], [item])
        except Exception as error:  # A back end can raise anything.
            print(f"error: {hide_in_error(str(error))}", file=sys.stderr)
        with self.lock:
            if self._asking is threading.current_thread():
                self._asking = None
                self._saving(self._settle, game, judged)
                self.lock.notify_all()

    def _settle(self, game: Game, judged: Game | None) -> None:
        if judged is None:  # The error may quote the judge's prompt, and the answer with it.
            self.notice = "The judge could not be reached; the terminal says why."
        elif judged.episode.void:
            advice = "Reword it at no cost, or give up the item."
            self._hand_back(game, f"The judge gave no yes or no to that. {advice}")
        else:
            self._save(judged)

    def _saving(self, move: Callable[..., None], *arguments: object) -> None:
        try:
            move(*arguments)
        except OSError as error:
            self.notice = (
                f"Could not save in {self.folder.path} ({error.strerror}), so the game has not moved on. "
                "Mend that, then try again."
            )

    def _next_open(self) -> int:
        still_open = (n for n, item in enumerate(self.items) if not self.folder.is_over(item))
        return next(still_open, len(self.items))
