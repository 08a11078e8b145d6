"""Writing an output folder all or nothing, without touching what is someone else's.

A hidden ledger in the folder lists the files we wrote. Only those are ever replaced or removed, so the
folder itself stays: it may be a Git checkout, a mount point or the working directory.
"""

import hashlib
import os
import shutil
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import filelock
import msgspec

from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.files.failures import failing

LEDGER = ".idiomalign-files"
_WORK = ".idiomalign-work"


class _Ledger(msgspec.Struct):
    kind: str
    files: dict[str, str]
    format_version: int = 1


def file_hash(path: Path) -> str:
    """The file's SHA-256. It is read in blocks, since it may hold a model's weights."""
    sha = hashlib.sha256()
    with path.open("rb") as file:
        while block := file.read(1 << 20):
            sha.update(block)
    return sha.hexdigest()


def file_hashes(folder: Path) -> dict[str, str]:
    """The SHA-256 of each file under `folder`, by its relative path."""
    return {name: file_hash(folder / name) for name in _names(folder)}


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a file that takes the place of `path` once it is whole."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".idiomalign-") as folder:
        yield Path(folder, path.name)
        Path(folder, path.name).replace(path)


@contextmanager
def output_folder(folder: Path, kind: str, adopt: Iterable[str] = ()) -> Iterator[Path]:
    """Yield an empty folder whose files replace the earlier `kind` of output in `folder` if all goes well.

    An unusable `folder` is refused on entry, so put the long work inside the block. `adopt` names files
    that the caller knows to be replaceable, whatever the ledger says.
    """
    if folder.exists() and not folder.is_dir():
        raise IdiomAlignError(f"{folder} is a file, not a folder. Choose another place for the {kind}.")
    work = folder / _WORK
    created = [path for path in (folder, *folder.parents) if not path.exists()]
    work.mkdir(parents=True, exist_ok=True)
    lock = filelock.FileLock(work / "lock")
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise IdiomAlignError(f"Another command is writing to {folder}. Wait for it to end.") from None
    try:
        _undo(folder)  # what a killed run left
        adopted = set(adopt)  # only now, since it may be read from the folder
        _ours(folder, kind, adopted)
        (work / "new").mkdir()
        yield work / "new"
        _swap(folder, kind, _ours(folder, kind, adopted))
    finally:
        _undo(folder)
        lock.release()
        shutil.rmtree(work, ignore_errors=True)
        _remove_empty(created)


def _ours(folder: Path, kind: str, adopted: set[str]) -> set[str]:
    """The files that may be replaced."""
    if (folder / LEDGER).is_file():
        ledger = _read_ledger(folder / LEDGER)
    elif adopted or all(path.name.startswith(".") for path in folder.iterdir()):
        ledger = _Ledger(kind, {})
    else:
        raise IdiomAlignError(
            f"{folder} is not empty, and idiomalign did not write it. Choose a new or empty folder."
        )
    if ledger.kind != kind:
        raise IdiomAlignError(f"{folder} holds other output ({ledger.kind}). Choose another folder.")
    names = {
        name for name in {*ledger.files, *adopted} if _inside(folder, name) and (folder / name).is_file()
    }
    for name in sorted(names - adopted):
        if file_hash(folder / name) != ledger.files[name]:
            raise IdiomAlignError(
                f"{folder / name} was changed after idiomalign wrote it, and the change would be lost. "
                "Move the file away, or choose another folder."
            )
    return names


def _swap(folder: Path, kind: str, earlier: set[str]) -> None:
    new, old = folder / _WORK / "new", folder / _WORK / "old"
    files = file_hashes(new)
    for name in files:
        path = folder / name
        taken = name not in earlier and os.path.lexists(path)
        if taken or not _inside(folder, name) or any(parent.is_file() for parent in path.parents):
            raise IdiomAlignError(
                f"{path} is not idiomalign's to replace. Move it, or choose another folder."
            )
    # From here until the new ledger is in its place, _undo can put everything back.
    (folder / _WORK / "ledger").write_bytes(msgspec.json.encode(_Ledger(kind, files)))
    (folder / _WORK / "ledger").replace(new / LEDGER)
    for name in earlier:
        _move(name, folder, old)
    for name in (*files, LEDGER):
        _move(name, new, folder)
    emptied = {folder / parent for name in earlier for parent in Path(name).parents[:-1]}
    _remove_empty(sorted(emptied, reverse=True))


def _undo(folder: Path) -> None:
    new, old = folder / _WORK / "new", folder / _WORK / "old"
    if (new / LEDGER).is_file():
        for name in _read_ledger(new / LEDGER).files:
            if not (new / name).exists() and _inside(folder, name):
                _move(name, folder, new)
        for name in _names(old):
            _move(name, old, folder)
        (new / LEDGER).unlink()
    shutil.rmtree(new, ignore_errors=True)
    shutil.rmtree(old, ignore_errors=True)


def _read_ledger(path: Path) -> _Ledger:
    with failing(f"{path} is damaged", "Choose another folder."):
        return msgspec.json.decode(path.read_bytes(), type=_Ledger)


def _names(folder: Path) -> list[str]:
    return sorted(path.relative_to(folder).as_posix() for path in folder.rglob("*") if path.is_file())


def _inside(folder: Path, name: str) -> bool:
    return (folder / name).parent.resolve().is_relative_to(folder.resolve())


def _move(name: str, source: Path, target: Path) -> None:
    (target / name).parent.mkdir(parents=True, exist_ok=True)
    (source / name).replace(target / name)


def _remove_empty(folders: Iterable[Path]) -> None:
    for folder in folders:
        with suppress(OSError):
            folder.rmdir()
