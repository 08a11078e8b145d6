"""A plain install is enough: each kind is made in a new environment that borrows this one's libraries."""

import re
import subprocess
import sys
import venv
from importlib.metadata import distribution, packages_distributions, requires
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow

ROOT = Path(__file__).resolve().parents[2]
LIBRARIES = Path(distribution("lm_eval").locate_file(""))

EVALUATE = """
import lm_eval
results = lm_eval.simple_evaluate("dummy", tasks=["gidiomalign_demo_mcq"], limit=3)
print(results["results"]["gidiomalign_demo_mcq"]["sample_len"])
"""


def run(*command, cwd):
    done = subprocess.run(list(map(str, command)), cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def build(kind, folder):
    if kind == "editable":
        script = f"import hatchling.build; hatchling.build.build_editable({str(folder)!r})"
        run(sys.executable, "-c", script, cwd=ROOT)
    elif kind == "git":
        if not (ROOT / ".git").exists():
            pytest.skip("not a git checkout")
        wheel = ("pip", "wheel", "--no-deps", "--no-build-isolation", "--no-index")
        run(sys.executable, "-m", *wheel, f"git+{ROOT.as_uri()}", cwd=folder)
    else:
        run(sys.executable, "-m", "build", "--no-isolation", "--outdir", folder, cwd=ROOT)
    return next(folder.glob("*.whl"))


def borrow_libraries(folder, site, editable_harness):
    """Everything installed here but this project; the harness perhaps behind a finder, as if editable."""
    folder.mkdir()
    for path in LIBRARIES.iterdir():
        if "idiomalign" not in path.name and not (editable_harness and path.name == "lm_eval"):
            (folder / path.name).symlink_to(path)
    finder = (
        "import editables.redirector as r; r.RedirectingFinder.install(); "
        f"r.RedirectingFinder.map_module('lm_eval', {str(LIBRARIES / 'lm_eval' / '__init__.py')!r})"
    )
    (site / "0-libraries.pth").write_text(f"{folder}\n{finder if editable_harness else ''}\n")
    return site / "0-libraries.pth"


def files(folder):
    return {path for path in folder.rglob("*") if path.is_file() and path.parent.name != "__pycache__"}


@pytest.mark.parametrize(("kind", "editable_harness"), [("wheel", False), ("git", True), ("editable", True)])
def test_an_install_registers_the_tasks_and_an_uninstall_leaves_nothing(tmp_path, kind, editable_harness):
    wheel, env = build(kind, tmp_path), tmp_path / "env"
    venv.create(env)
    python, [site] = env / "bin" / "python", env.glob("lib/*/site-packages")
    pip = (sys.executable, "-m", "pip", "--python", python)
    before = files(env)

    run(*pip, "install", "--no-deps", "--no-index", wheel, cwd=tmp_path)
    link = borrow_libraries(tmp_path / "libraries", site, editable_harness)
    assert run(python, "-c", EVALUATE, cwd=tmp_path).strip() == "3"
    names = "[n for n in ('builder', 'task_configs', 'startup', 'benchmarks') if u.find_spec(n)]"
    assert run(python, "-c", f"import importlib.util as u; print({names})", cwd=tmp_path).strip() == "[]"
    loaded = "import sys; print([n for n in sys.modules if n.startswith(('lm_eval', 'idiomalign'))])"
    assert run(python, "-c", loaded, cwd=tmp_path).strip() == "[]"
    assert "leaderboard" in run(env / "bin" / "idiomalign", "--help", cwd=tmp_path)

    link.unlink()
    run(*pip, "uninstall", "-y", "lm-eval-idiomalign", cwd=tmp_path)
    assert files(env) == before


def test_the_build_requirements_are_enough_to_generate_the_tasks(tmp_path):
    """pip builds with these alone. Here every other library of ours is made unimportable."""
    text = (ROOT / "pyproject.toml").read_text("utf-8")
    lists = (re.search(rf"^{key} = \[(.*?)^\]", text, re.S | re.M)[1] for key in ("requires", "dependencies"))
    building, running = ({name.lower() for name in re.findall(r'"([\w-]+)', names)} for names in lists)
    brought = {re.match(r"[\w-]+", need)[0].lower() for name in building for need in requires(name) or ()}
    absent = running - building - brought
    modules = [m for m, names in packages_distributions().items() if absent & {n.lower() for n in names}]
    assert "pooch" in modules
    script = f"import sys; sys.modules |= dict.fromkeys({modules}); import idiomalign_tasks.generate as g"
    run(sys.executable, "-c", f"{script}; g.generated_files()", cwd=tmp_path)
