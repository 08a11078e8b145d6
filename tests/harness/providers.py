"""Providers' habits, in the shapes and words that their users have reported, around a perfect player.

A habit takes the request and returns a status and a body, or None to let the request pass.
"""

import json
import threading
from dataclasses import dataclass
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from lm_eval_idiomalign.data.benchmark import open_benchmark

PROMPT_TOKENS = 150
THINKING_TOKENS = 1500


@cache
def _letters():
    return {item.prompt: "ABCD"[item.answer] for item in open_benchmark("demo").mcq()}


@dataclass
class Asked:
    body: dict
    text: str
    cap: int
    place: int
    """Among the different prompts, in the order of their first arrival."""
    tries: int


class Provider(ThreadingHTTPServer):
    """Thinks for 1,500 tokens and then answers. `paid` holds each prompt for which it wrote tokens."""

    def __init__(self, *habits, window=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.habits, self.window = list(habits), window
        self.tries, self.paid, self.lock = {}, [], threading.Lock()
        self.arguments = f"model=m,base_url=http://127.0.0.1:{self.server_port}/v1/chat/completions"
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def answer(self, body, anthropic):
        content = body["messages"][-1]["content"]
        text = content[0]["text"] if anthropic else content
        cap = body.get("max_tokens") or body["max_completion_tokens"]
        self.tries[text] = self.tries.get(text, 0) + 1
        asked = Asked(body, text, cap, list(self.tries).index(text), self.tries[text])
        for habit in self.habits:
            if refusal := habit(asked):
                return refusal
        self.paid.append(text)
        # llama.cpp and Ollama take any cap, and stop where the window ends.
        written = min(THINKING_TOKENS, cap, self.window - PROMPT_TOKENS if self.window else cap)
        done = written == THINKING_TOKENS
        said = next((letter for prompt, letter in _letters().items() if prompt in text), "No") if done else ""
        if anthropic:
            blocks = [{"type": "thinking", "thinking": "A?"}, {"type": "text", "text": said}]
            usage = {"input_tokens": PROMPT_TOKENS, "output_tokens": written}
            reason = "end_turn" if done else "max_tokens"
            return 200, {"type": "message", "content": blocks, "stop_reason": reason, "usage": usage}
        message = {"role": "assistant", "reasoning_content": "A?", "content": said}
        choice = {"index": 0, "message": message, "finish_reason": "stop" if done else "length"}
        usage = {"prompt_tokens": PROMPT_TOKENS, "completion_tokens": written}
        return 200, {"model": "m", "choices": [choice], "usage": usage}


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            status, reply = self.server.answer(body, "anthropic-version" in self.headers)
        payload = json.dumps(reply).encode()
        self.send_response(status)
        self.send_header("Content-Length", str(len(payload)))
        self.end_headers()
        self.wfile.write(payload)

    def log_message(self, *_):
        pass


def openai(message, status=400, **more):
    return status, {"error": {"message": message, "type": "invalid_request_error", "code": None, **more}}


def anthropic(message, status=400, kind="invalid_request_error"):
    return status, {"type": "error", "error": {"type": kind, "message": message}}


def vllm(message):
    return 400, {"error": {"message": message, "type": "BadRequestError", "param": None, "code": 400}}


def google(message, status=400, name="INVALID_ARGUMENT", **more):
    return status, [{"error": {"code": status, "message": message, "status": name, **more}}]


def openrouter(message, code, status=None, **metadata):
    return status or code, {"error": {"code": code, "message": message, "metadata": metadata}}


def over(most, refusal):
    """Refuses a cap over `most`."""
    return lambda asked: refusal(asked.cap) if asked.cap > most else None


def without(field, refusal):
    return lambda asked: refusal if field in asked.body else None


def at_first(refusal, places=range(1, 4), tries=12):
    """Refuses some prompts more often than a cap can be halved."""
    return lambda asked: refusal if asked.place in places and asked.tries <= tries else None


def vllm_window(window):
    """vLLM stops counting the prompt at the first token that does not fit."""
    return over(
        window - PROMPT_TOKENS,
        lambda cap: vllm(
            f"This model's maximum context length is {window} tokens. However, you requested {cap} output "
            f"tokens and your prompt contains at least {max(1, window + 1 - cap)} input tokens."
        ),
    )


def gemini_quota(period):
    violations = [{"quotaId": f"GenerateRequestsPer{period}PerProjectPerModel-FreeTier"}]
    words = "You exceeded your current quota, please check your plan and billing details."
    return google(words, 429, "RESOURCE_EXHAUSTED", details=[{"violations": violations}])


HARMLESS = {
    "OpenAI's reasoning models": [
        without("max_tokens", openai("Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens'.")),
        without("temperature", openai("Unsupported value: 'temperature' does not support 0.0")),
    ],
    "vLLM's window": [vllm_window(4096)],
    "OpenRouter's window, under 200": [
        over(4000, lambda cap: openrouter("This endpoint's maximum context length is 4150 tokens.", 400, 200))
    ],
    "Vertex's limit on output": [
        over(
            2048,
            lambda cap: google(
                f"Unable to submit request because it has a maxOutputTokens value of {cap} but the "
                "supported range is from 1 (inclusive) to 2049 (exclusive). Update the value and try again."
            ),
        )
    ],
    "TGI's window": [
        over(3946, lambda cap: (422, {"error": "`inputs` tokens + `max_new_tokens` must be <= 4096."}))
    ],
    "Groq's tokens a minute": [
        over(5850, lambda cap: openai("Request too large for model `m` on tokens per minute (TPM)", 413))
    ],
    "Gemini's unknown seed": [without("seed", google('Invalid JSON payload received. Unknown name "seed"'))],
    "Gemini's requests a minute": [at_first(gemini_quota("Minute"))],
    "a throttle in the words of length": [
        at_first(openai("Too many tokens, please wait before trying again."))
    ],
    "OpenRouter's credit in flight": [
        at_first(openrouter("Add credits, or retry", 402, reason="in_flight_budget_exhausted"), tries=3)
    ],
    "a filter that is down": [at_first(openai("The content filter is temporarily unavailable"))],
    "a gateway's 400 in unknown words": [at_first(openrouter("Provider returned error", 400), range(4), 3)],
}
"""The player's score stays 1."""

FILTERS = {
    "Azure": openai("The response was filtered", code="content_filter", param="prompt"),
    "OpenAI's policy": openai("Invalid prompt: your prompt was flagged as potentially violating our policy."),
    "OpenAI's safety": openai("Invalid prompt: we've limited access to this content for safety reasons."),
    "Anthropic": anthropic("Output blocked by content filtering policy"),
    "OpenRouter": openrouter(
        'm requires moderation on OpenAI. Your input was flagged for "harassment".', 403
    ),
    "behind OpenRouter": openrouter("Output data may contain inappropriate content.", 502, 200),
    "Gemini": (200, {"choices": [{"index": 0, "finish_reason": "content_filter: PROHIBITED_CONTENT"}]}),
}

HOPELESS = {
    "vLLM's template": vllm("Conversation roles must alternate user/assistant/user/assistant/..."),
    "OpenAI": openai("you must provide a model parameter"),
    "Anthropic": anthropic("messages: text content blocks need text"),
    "Gemini's requests a day": gemini_quota("Day"),
    "OpenRouter's requests a day": openrouter("Rate limit exceeded: free-models-per-day", 429),
}
"""No wait mends these."""

OUT_OF_TOKENS = openai(
    "Could not finish the message because max_tokens or model output limit was reached. Please try again "
    "with higher max_tokens."
)
"""OpenAI's reasoning models may say this in place of a reply that is cut off."""
