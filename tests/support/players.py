"""Scripted models."""

from lm_eval.api.model import LM


class ScriptedLM(LM):
    """`reply(request)` writes and `likelihood(request)` scores; a request has `.args` and `.doc`.

    Saved replies are keyed on `name`, so two players with one name count as the same model.
    """

    tokenizer_name = "scripted"
    # Slots, so that only the name tells two players apart.
    __slots__ = ("likelihood", "reply", "requests")

    def __init__(self, reply=None, likelihood=None, name="scripted"):
        super().__init__()
        self.reply, self.likelihood, self.requests, self.model = reply, likelihood, [], name

    def _answer(self, method, script, requests):
        results = []
        for request in requests:
            self.requests.append(request)
            results.append(script(request))
            self.cache_hook.add_partial(method, request.args, results[-1])
        return results

    def generate_until(self, requests):
        return self._answer("generate_until", self.reply, requests)

    def loglikelihood(self, requests):
        return self._answer("loglikelihood", lambda request: (self.likelihood(request), False), requests)

    def loglikelihood_rolling(self, requests):
        raise NotImplementedError

    def apply_chat_template(self, chat_history, add_generation_prompt=True):
        turns = "".join(f"<{message['role']}>{message['content']}" for message in chat_history)
        return turns + "<assistant>" * add_generation_prompt


def picks(option_type, name=None):
    """A multiple-choice player that always takes the option of one type."""

    def letter(request):
        return "ABCD"[request.doc["option_types"].index(option_type)]

    return ScriptedLM(
        lambda request: f'{{"Answer": "{letter(request)}"}}',
        lambda request: -1.0 if request.args[1].strip() == letter(request) else -2.0,
        name or option_type,
    )
