"""What the plugin adds to every Python process, and how soon its own command answers."""

import compileall
import shutil
import subprocess
import sys
import sysconfig
import venv
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.measure import ROOT, Row, scratch


def _command(*command: str | Path) -> Callable[[], int]:
    return lambda: subprocess.run(command, check=True, stdout=subprocess.DEVNULL).returncode


def _python(with_plugin: bool) -> Callable[[], int]:
    """An empty environment, alone or with the files of our wheel that Python reads when it starts."""
    folder = scratch() / f"environment-{with_plugin}"
    venv.create(folder, symlinks=sys.platform != "win32", clear=True)
    paths = sysconfig.get_paths(vars={"base": str(folder), "platbase": str(folder)})
    if with_plugin:
        shutil.copytree(ROOT / "startup", paths["purelib"], dirs_exist_ok=True)
        compileall.compile_dir(paths["purelib"], quiet=1)  # As pip does.
    return _command(Path(paths["scripts"], "python"), "-c", "pass")


def rows(scale: int) -> Iterator[Row]:
    yield Row(
        "`python -c pass`",
        ours=partial(_python, with_plugin=True),
        baseline=partial(_python, with_plugin=False),
        max_added_seconds=0.002,
        repeats=100,
    )
    yield Row(
        "`idiomalign --help`",
        ours=partial(_command, Path(sysconfig.get_path("scripts"), "idiomalign"), "--help"),
        max_seconds=0.3,
        repeats=10,
    )
