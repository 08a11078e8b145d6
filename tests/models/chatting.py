"""Our call to one of the harness's real back ends, pointed at a loopback server."""

from types import SimpleNamespace

from lm_eval.api.registry import get_model
from lm_eval.models.openai_completions import LocalChatCompletion

from lm_eval_idiomalign.harness.back_ends import adapter
from lm_eval_idiomalign.models.back_end import BackEnd
from lm_eval_idiomalign.models.decoding import Query


class Subclass(LocalChatCompletion):
    """A user's back end that changes nothing."""


class OwnCall(LocalChatCompletion):
    """A user's back end that builds, posts and reads for itself."""

    def _create_payload(self, *args, **kwargs):
        return super()._create_payload(*args, **kwargs)

    def model_call(self, *args, **kwargs):
        return super().model_call(*args, **kwargs)

    def parse_generations(self, *args, **kwargs):
        return super().parse_generations(*args, **kwargs)


HTTP_BACK_ENDS = [
    *("local-chat-completions", "openai-chat-completions", "anthropic-chat", "local-completions"),
    *(Subclass, OwnCall),
]


def client_for(server, back_end="local-chat-completions", wait=1, **arguments):
    arguments = {"model": "scripted", "base_url": f"{server.url}/v1/chat/completions", **arguments}
    if back_end == "local-completions":
        arguments |= {"tokenizer_backend": None, "tokenized_requests": False}
    lm = (get_model(back_end) if isinstance(back_end, str) else back_end)(**arguments)
    return adapter.connect(BackEnd(lm), arguments | {"idiomalign_wait": wait}, "", 1234)


def request(text="?", **settings):
    settings = {"max_gen_toks": 8192, "temperature": 0.0, "do_sample": False, "until": [], **settings}
    return Query(text, settings, origin=SimpleNamespace(task_name="test", doc_id=text))


def numbered(count):
    return [request(str(n)) for n in range(count)]


def ask(client, *requests):
    replies = {}
    client.write(requests or [request()], replies.__setitem__)
    return [replies[n] for n in range(len(replies))]
