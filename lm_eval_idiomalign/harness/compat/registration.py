"""Makes our tasks and back end known to the harness. The start-up hook calls this as lm_eval is imported.

It runs for every user of the harness, so it imports nothing heavy until one of our tasks is asked for.
"""

import inspect
from collections.abc import Callable
from functools import wraps
from typing import Any

from idiomalign_tasks import TASK_FOLDER
from lm_eval_idiomalign.harness.compat.evaluation import watched
from lm_eval_idiomalign.harness.compat.version import is_supported


def register_tasks() -> None:
    from lm_eval.tasks import TaskManager, manager

    # Also on an unknown version, so that our tasks are found and can say why they do not run.
    if not hasattr(manager, "discover_plugin_task_paths"):
        TaskManager.__init__ = _with_our_folder(TaskManager.__init__)
    if is_supported():
        from lm_eval_idiomalign.harness.compat import index

        index.install()


def _with_our_folder(stock: Callable[..., None]) -> Callable[..., None]:
    @wraps(stock)
    def init(self: Any, *args: Any, **kwargs: Any) -> None:
        call = inspect.signature(stock).bind(self, *args, **kwargs)
        theirs = call.arguments.get("include_path")
        if call.arguments.get("include_defaults", True):
            paths = theirs if isinstance(theirs, list | tuple) else [theirs]
            # Later paths win, so the user's come after ours.
            call.arguments["include_path"] = [TASK_FOLDER, *filter(None, paths)]
        stock(*call.args, **call.kwargs)
        self.include_path = theirs

    return init


def register_back_ends() -> None:
    from lm_eval.api.registry import model_registry

    if "idiomalign-hf" not in model_registry:
        model_registry.register("idiomalign-hf", target="lm_eval_idiomalign.harness.fast_hf:PrefixSharingLM")
    if is_supported():
        model_registry.get = _with_azure(model_registry.get)


def _with_azure(stock: Callable[..., Any]) -> Callable[..., Any]:
    """It cannot be registered: the harness claims the name later, when it imports another back end."""

    def get(alias: str, *args: Any, **kwargs: Any) -> Any:
        if alias != "azure-openai-chat-completions":
            return stock(alias, *args, **kwargs)
        from lm_eval_idiomalign.harness.compat.azure import AzureOpenaiChatCompletionsLM

        return AzureOpenaiChatCompletionsLM

    return get


def watch_functions() -> None:
    from lm_eval import evaluator

    if is_supported():
        evaluator.simple_evaluate = watched(evaluator.simple_evaluate)
        evaluator.evaluate = watched(evaluator.evaluate)


def watch_command() -> None:
    from lm_eval._cli.run import Run

    if is_supported():
        Run._execute = staticmethod(watched(Run._execute, command=True))
