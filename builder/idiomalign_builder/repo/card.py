"""The two files that describe a dataset on the Hub, and that its owner may edit: the card and `eval.yaml`."""

import re
from importlib.resources import files

import jinja2
import yaml

from idiomalign_builder.repo.licences import UNKNOWN_LICENCE
from lm_eval_idiomalign.core.languages import language_name
from lm_eval_idiomalign.data.release import COMMIT
from lm_eval_idiomalign.data.repo import NO_LICENCE, Manifest
from lm_eval_idiomalign.tasks.idiom_data import IdiomData
from lm_eval_idiomalign.tasks.registry import all_tasks

CARD = "README.md"
EVAL_FILE = "eval.yaml"
"""The Hub needs it before it shows `.eval_results` as a leaderboard: huggingface.co/docs/hub/eval-results."""
FRAMEWORK = "lm-evaluation-harness"
STILL_TO_REQUEST = (
    f"The Hub shows a leaderboard only after you ask Hugging Face for two things: that `{FRAMEWORK}` be on "
    "its list of evaluation frameworks, and that this dataset be on its allow-list of benchmarks. "
    "See https://huggingface.co/docs/hub/eval-results"
)
_TASKS = {"match": "gidiomalign_match", "mcq": "gidiomalign_mcq", "pairs": "gidiomalign_gen"}


def render_card(manifest: Manifest) -> str:
    """The header that `datasets` reads, and the text that people do."""
    languages = sorted({lang for name in manifest.configs if "-" in name for lang in name.split("-")})
    has_choices = not manifest.configs.keys().isdisjoint(("match", "mcq"))
    header = {
        "pretty_name": manifest.title,
        "license": UNKNOWN_LICENCE if manifest.licence == NO_LICENCE else manifest.licence,
        "language": languages,
        "task_categories": ["translation", *(["multiple-choice"] if has_choices else [])],
        "tags": ["idioms", "figurative-language", "lm-eval-idiomalign"],
        "configs": [
            {"config_name": name, "data_files": [{"split": "test", "path": config.path}]}
            | ({"default": True} if name == "pairs" else {})
            for name, config in manifest.configs.items()
        ],
    }
    environment = jinja2.Environment(undefined=jinja2.StrictUndefined, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"code": _code, "language": language_name, "count": "{:,}".format}
    environment.filters |= {"languages": _both_names, "cell": lambda text: _code(text.replace("|", "/"))}
    template = environment.from_string(files(__package__).joinpath("card.md.jinja").read_text("utf-8"))
    body = template.render(
        manifest=manifest,
        languages=languages,
        kinds={source.kind for source in manifest.sources},
        ready_made=[source for source in manifest.sources if source.pairs],
        task=next(task for config, task in _TASKS.items() if config in manifest.configs),
        commit=COMMIT,
    )
    return f"---\n{yaml.safe_dump(header, sort_keys=False)}---\n\n{body}\n"


def render_eval_file(manifest: Manifest) -> str:
    """A task's id is its name, which `submit --dataset-id` writes as `task_id`."""
    tasks = [
        {"id": task.name, "config": task.data.config, "split": "test"}
        for task in all_tasks()
        if isinstance(task.data, IdiomData) and not task.data.pinned and task.data.config in manifest.configs
    ]
    benchmark = {
        "name": manifest.title,
        "description": "Can a model find the idiom that means the same in another language? "
        "The tasks are those of the lm-eval-idiomalign plugin.",
        "evaluation_framework": FRAMEWORK,
        "tasks": tasks,
    }
    return yaml.safe_dump(benchmark, sort_keys=False)


def _both_names(language_pair: str) -> str:
    return " and ".join(map(language_name, language_pair.split("-")))


def _code(text: str) -> str:
    """A name, inert in Markdown."""
    return "`" + re.sub(r"[`\s]+", " ", text) + "`"
