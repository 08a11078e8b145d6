"""The authors' prompt. The wording, slips included, is theirs, so that scores compare with the paper's."""

from collections.abc import Sequence

from lm_eval_idiomalign.core.languages import language_name

LETTERS = ("A", "B", "C", "D")
OPENING = "You are a cross lingual expert."


def lettered(options: Sequence[str]) -> str:
    return "\n".join(f"{letter}. {option}" for letter, option in zip(LETTERS, options, strict=True))


def render_prompt(source_idiom: str, source_lang: str, target_lang: str, options: Sequence[str]) -> str:
    source, target = language_name(source_lang), language_name(target_lang)
    return (
        f"{OPENING} Your task is to identify the correct idiom in the {target} that shares the same "
        "figurative meaning and usage context as the source idiom.\n\n"
        "Instructions:\n"
        "1. Analyze the figurative meaning of the source idiom.\n"
        f"2. Select the option that best conveys this meaning in the {target}.\n\n"
        "3. Output the exact format shown below, without any other text or comments.Input:\n"
        f"- Source Idiom: {source_idiom}\n"
        f"- Source Language: {source}\n"
        f"- Target Language: {target}\n\n"
        f"Options:\n{lettered(options)}\n\n"
        "Question: Which option is the correct equivalent?\n\n"
        'Output Format:\n{\n"Answer": "(A, B, C, or D)"}\n'
    )
