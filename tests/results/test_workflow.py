"""The workflow's gate, run as GitHub runs it: on a commit whose first parent is the base branch."""

import shutil
import subprocess
from pathlib import Path

import pytest
import yaml

from lm_eval_idiomalign.embedding import DEFAULT_MODEL
from tests.results.making import copy

WORKFLOW = yaml.safe_load((Path(__file__).parents[2] / ".github/workflows/leaderboard.yml").read_bytes())


def test_a_pull_request_meets_no_secret_and_no_right_to_write():
    assert "pull_request_target" not in WORKFLOW[True]  # YAML reads `on` as true.
    assert WORKFLOW["permissions"] == {}
    assert WORKFLOW["jobs"]["verify"]["permissions"] == {"contents": "read"}
    assert "secrets." not in str([WORKFLOW["jobs"][name] for name in ("verify", "build")])
    assert not any("${{" in step.get("run", "") for job in WORKFLOW["jobs"].values() for step in job["steps"])
    assert WORKFLOW["env"]["IDIOMALIGN_EMBEDDER"] == DEFAULT_MODEL


@pytest.mark.skipif(not (shutil.which("git") and shutil.which("bash")), reason="needs git and bash")
@pytest.mark.parametrize(
    ("change", "passes"),
    [
        ("true", True),
        ("echo x > setup.py", False),
        ("echo x > submissions/new/run.sh", False),
        ("echo x >> submissions/old/submission.json", False),
        ("echo x > submissions/old/evidence/more.jsonl", False),
        ("ln -s ../../old/submission.json submissions/new/evidence/link.jsonl", False),
        ("mv submissions/new 'submissions/two words'", False),
    ],
)
def test_only_a_new_submission_passes_the_gate(world, tmp_path, change, passes):
    (gate,) = (step["run"] for step in WORKFLOW["jobs"]["verify"]["steps"] if "working-directory" in step)
    repo = tmp_path / "incoming"
    commit = "git add . && git -c user.name=t -c user.email=t@example.org commit -qm t"
    for name, command in (("old", "git init -q"), ("new", change)):
        copy(world.submissions / "game", repo / "submissions" / name)
        subprocess.run(["bash", "-c", f"{command} && {commit}"], cwd=repo, check=True)
    assert (subprocess.run(["bash", "-eo", "pipefail", "-c", gate], cwd=repo).returncode == 0) is passes
    assert not passes or (tmp_path / "folders").read_text() == "submissions/new\n"
