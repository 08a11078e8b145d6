import re
from pathlib import Path

from lm_eval_idiomalign.cli.task_list import page
from lm_eval_idiomalign.core.settings import KEYS
from lm_eval_idiomalign.tasks.registry import all_tasks

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]


def test_the_list_of_tasks_is_current_and_whole():
    text = (ROOT / "docs" / "tasks.md").read_text("utf-8")
    assert text == page(), "python -m lm_eval_idiomalign.cli.task_list > docs/tasks.md"
    for task in all_tasks():
        for name in (task.name, *task.metrics):
            assert f"`{name}`" in text or f"`{name.rpartition('_')[0]}`" in text


def test_every_setting_is_in_the_manual():
    manual = "".join(path.read_text("utf-8") for path in PAGES[2:]).lower()
    assert [key for key in KEYS if key not in manual] == []


def anchors(path):
    prose = re.sub(r"```.*?```", "", path.read_text("utf-8"), flags=re.S)
    return {
        re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-")
        for title in re.findall(r"^#+ (.+)", prose, re.M)
    }


def test_links_between_pages_lead_somewhere():
    broken = []
    for path in PAGES:
        for name, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", path.read_text("utf-8")):
            target = path.parent / name if name else path
            if not target.exists() or (anchor and anchor not in anchors(target)):
                broken.append(f"{path.name}: {name}#{anchor}")
    assert broken == []
