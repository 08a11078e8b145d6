"""Registers the plugin when, and only when, a program imports the harness.

A .pth file imports this module in every Python process, so it imports nothing at the top.
"""

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

_REGISTER_AFTER = {
    "lm_eval.tasks": "register_tasks",
    "lm_eval.models": "register_back_ends",
    "lm_eval.evaluator": "watch_functions",
    "lm_eval._cli.run": "watch_command",
}


class _Loader:
    def __init__(self, loader: "Any") -> None:
        self._loader = loader

    def __getattr__(self, name: str) -> "Any":
        return getattr(self._loader, name)

    def exec_module(self, module: "Any") -> None:
        module.__loader__ = module.__spec__.loader = self._loader
        self._loader.exec_module(module)
        try:
            from lm_eval_idiomalign.harness.compat import registration

            getattr(registration, _REGISTER_AFTER[module.__name__])()
        except Exception as error:  # Our fault must not stop a run of other people's tasks.
            print(f"lm-eval-idiomalign is not registered: {error!r}", file=sys.stderr)


class _Finder:
    def find_spec(
        self, name: str, path: "Sequence[str] | None" = None, target: "ModuleType | None" = None
    ) -> "ModuleSpec | None":
        if name not in _REGISTER_AFTER:
            return None
        # Any later finder may own the harness: an editable install brings its own.
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            spec: Any = finder.find_spec(name, path, target) if hasattr(finder, "find_spec") else None
            if spec is not None:
                spec.loader = spec.loader and _Loader(spec.loader)
                return spec
        return None


sys.meta_path.insert(0, _Finder())
