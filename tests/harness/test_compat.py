"""What the plugin does to a harness, each in a new process. Other releases are simulated on this one."""

import subprocess
import sys
import textwrap

import pytest

pytestmark = pytest.mark.slow

# The harness's own 10,000 task files take seconds to index.
SET_UP = """
import logging, pathlib, sys
import lm_eval
{before}
from lm_eval.tasks import TaskManager, _factory, manager
manager.__file__ = str(pathlib.Path("stock/manager.py").resolve())
DEMO = {{"idiomalign_data": "demo"}}
"""
ENTRY_POINTS = """
from idiomalign_tasks import TASK_FOLDER
from lm_eval_idiomalign.harness.compat import registration
assert not hasattr(TaskManager.__init__, "__wrapped__")
manager.discover_plugin_task_paths = lambda: [TASK_FOLDER]
build = manager.TaskIndex.build
manager.TaskIndex.build = staticmethod(lambda paths: build([TASK_FOLDER, *paths]))
"""
NO_HOOK = "sys.meta_path[:] = [f for f in sys.meta_path if 'idiomalign_hook' not in type(f).__module__]"
GROUP_SCORE = """
loaded = TaskManager(metadata=DEMO).load("gidiomalign_mcq_zh_target")
from lm_eval.models.dummy import DummyLM
[group] = lm_eval.evaluate(DummyLM(), loaded, limit=1)["groups"].values()
print(group["invalid_rate,none"])
"""


@pytest.fixture
def python(tmp_path):
    (tmp_path / "stock").mkdir()
    (tmp_path / "stock" / "theirs.yaml").write_text("group: theirs\ntask: []\n")

    def run(*parts, before=""):
        script = SET_UP.format(before=before) + "\n".join(map(textwrap.dedent, parts))
        done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr[-3000:]
        return done

    return run


def test_other_peoples_runs_meet_no_patch_of_groups_or_errors_and_no_catalogue(python):
    python("""
        assert list(TaskManager().load("theirs")["groups"]) == ["theirs"]
        assert _factory.TaskFactory._build_group.__code__.co_filename == _factory.__file__
        assert sys.excepthook is sys.__excepthook__
        assert "lm_eval_idiomalign.catalogue" not in sys.modules
    """)


def test_where_the_harness_reads_entry_points_the_hook_adds_no_second_copy(python):
    done = python(ENTRY_POINTS, "registration.register_tasks()", GROUP_SCORE, before=NO_HOOK)
    assert float(done.stdout) == 1
    assert "overrides existing task" not in done.stderr


def test_with_entry_points_alone_a_group_has_its_score(python):
    assert float(python(ENTRY_POINTS, GROUP_SCORE, before=NO_HOOK).stdout) == 1


def test_on_an_unknown_version_only_our_tasks_fail_and_they_name_it(python):
    done = python(
        """
        tasks = TaskManager(metadata=DEMO)
        for name in ("gidiomalign_mcq", "gidiomalign_mcq_zh_en", "lotbench"):
            try:
                tasks.load(name)
            except ValueError as error:
                print(error)
        assert list(tasks.load("theirs")["groups"]) == ["theirs"]
        assert type(tasks.task_index) is dict
        assert _factory.TaskFactory._build_group.__code__.co_filename == _factory.__file__
        """,
        before="lm_eval.__version__ = '0.5.0.dev1'",
    )
    assert done.stdout.count("works with lm-eval 0.4.13, and 0.5.0.dev1 is installed") == 3
