"""Azure's back end. The harness's own drops its arguments, and needs `openai` for an unused client."""

import os
from typing import Any

from lm_eval.models import openai_completions as stock


class AzureOpenaiChatCompletionsLM(stock.AzureOpenaiChatCompletionsLM):
    __module__ = stock.__name__  # Stored replies are keyed on this, the class's name and its attributes.

    def __init__(self, model: str = "", base_url: str = "", api_version: str = "", **arguments: Any) -> None:
        stock.OpenAIChatCompletion.__init__(self, **arguments)
        self.model = model or os.getenv("AZURE_OPENAI_DEPLOYMENT_NAME")
        version = api_version or os.getenv("AZURE_OPENAI_API_VERSION", "2025-03-01-preview")
        deployment = f"{base_url or os.getenv('AZURE_OPENAI_ENDPOINT')}/openai/deployments/{self.model}"
        self.base_url = f"{deployment}/chat/completions?api-version={version}"
        self.truncate, self.client = self._truncate, type("AzureOpenAI", (), {})()
