"""How well the options alone give away the reference: python -m benchmarks.real_idioms [EMBEDDER]

`distract --real-idioms` runs on a conversion of the release, with the authors' literal options in place of a
model's, and without the review. The release is IDIOMALIGN_DATA, or is downloaded.
"""

import json
import sys
import tempfile
from collections.abc import Sequence
from contextlib import nullcontext
from pathlib import Path

from idiomalign_builder.build import convert
from idiomalign_builder.distractors.distract import DistractOptions, distract
from idiomalign_builder.distractors.prompts import writing_prompt
from idiomalign_builder.writer import Writer
from lm_eval_idiomalign.core.replies import Question
from lm_eval_idiomalign.core.rows import with_original_wording
from lm_eval_idiomalign.core.settings import setting
from lm_eval_idiomalign.data.benchmark import open_benchmark
from lm_eval_idiomalign.embedding import Embedder
from lm_eval_idiomalign.shortcuts.audit import audit
from lm_eval_idiomalign.shortcuts.classifier import classifier_scores
from lm_eval_idiomalign.shortcuts.rules import by_subgroup


def main(embedder: Embedder | str | None = None) -> None:
    spec = setting("idiomalign_data")
    release = open_benchmark(spec)
    literal = {item.id: item.options[item.option_types.index("lt")] for item in release.mcq()}
    replies = {
        writing_prompt(with_original_wording(pair), literal_only=True): json.dumps({"lt": literal[pair.id]})
        for pair in release.pairs()
        if pair.id in literal
    }

    def ask(questions: Sequence[Question]) -> list[str]:
        return [replies.get(question.text.partition("\n\nEarlier tries")[0], "") for question in questions]

    options = DistractOptions(
        real_idioms=True, directions=list(release.directions("mcq")), review=False, replace=True
    )
    with tempfile.TemporaryDirectory() as name:
        convert(spec and Path(spec), Path(name))
        manifest = distract(Path(name), nullcontext(Writer("Qwen-Max", ask)), embedder, options)
        built = open_benchmark(name)
        drawn = by_subgroup(built.mcq())
        verdict = audit({config: built.rows(config) for config in ("mcq", "mcq_clean")}, classifier=False)
    print(manifest.distractors, "passes the audit" if verdict.passed else verdict.failures)
    print("| Options | Subgroup | Items | Classifier |\n| --- | --- | ---: | ---: |")
    for label, groups in (
        ("The authors', cleaned", by_subgroup(release.mcq_clean())),
        ("Real idioms", drawn),
    ):
        for group, items in groups.items():
            score = classifier_scores(items, ("reference", "lc", "ca"), style_only=[True]).mean()
            print(f"| {label} | {group} | {len(items):,} | {score:.1%} |")


if __name__ == "__main__":
    main(*sys.argv[1:2])
