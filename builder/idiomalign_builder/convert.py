"""The authors' release as a dataset repo."""

from pathlib import Path

from idiomalign_builder.alignment.vectors import gloss_embedder
from idiomalign_builder.repo.dataset import Dataset, read_dataset, read_release, write_dataset
from idiomalign_builder.repo.writing import KIND
from idiomalign_builder.revising import revised
from idiomalign_builder.sources.decisions import read_decisions, reviewed
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.settings import setting
from lm_eval_idiomalign.data.release import FOLDERS, is_release
from lm_eval_idiomalign.data.repo import Manifest
from lm_eval_idiomalign.files.folders import output_folder

RELEASE = "release"


def convert(release: Path | None, out: Path) -> Manifest:
    """Convert the copy in `release`, else the one in IDIOMALIGN_DATA, else a download."""
    name = str(release)
    if release is None and (given := setting("idiomalign_data")):
        release, name = Path(given).expanduser(), f"IDIOMALIGN_DATA ({given})"
    if release is not None and not is_release(release):
        raise IdiomAlignError(
            f"{name} is not a copy of the authors' release: it has no {FOLDERS['pairs']} folder."
        )
    with output_folder(out, KIND) as staging:
        dataset = read_release(release)
        if decisions := reviewed(read_decisions(out)):
            dataset = revised(dataset, decisions, lambda: gloss_embedder(None))
        return write_dataset(staging, dataset)


def open_extended(spec: str | Path) -> Dataset:
    """What `--extend` names: a folder, or `release` for the copy in IDIOMALIGN_DATA or else a download."""
    folder = Path(spec).expanduser()
    if spec == RELEASE and not folder.is_dir():
        given = Path(setting("idiomalign_data") or ".").expanduser()
        return read_release(given if is_release(given) else None)
    if not folder.is_dir():
        raise IdiomAlignError(
            f"There is no folder {spec}. --extend takes `{RELEASE}`, a copy of the release or a built "
            "dataset. For one on the Hub, run `hf download OWNER/NAME --repo-type dataset --local-dir DIR`."
        )
    return read_release(folder) if is_release(folder) else read_dataset(folder)
