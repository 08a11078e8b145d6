"""Uploading a dataset repo to the Hugging Face Hub."""

import re
from pathlib import Path
from typing import NamedTuple

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, DatasetInfo, HfApi
from huggingface_hub.errors import RepositoryNotFoundError

from idiomalign_builder.repo.card import CARD
from idiomalign_builder.repo.hub_benchmark import EVAL_FILE, STILL_TO_REQUEST, render_eval_file
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.hub import hub_id
from lm_eval_idiomalign.core.secrets import hide
from lm_eval_idiomalign.data.repo import MANIFEST, Manifest, read_file, read_manifest

_DATASET = "dataset"
_LAYOUT = re.compile(
    r"data/(?:pairs|pairs_extra|match|mcq|mcq_clean|answers|[a-z]{2,3}-[a-z]{2,3})\.parquet"
    r"|plots/scores-\d+\.png|decisions\.jsonl"
)
_MADE_BY_THE_HUB = {".gitattributes"}


class Upload(NamedTuple):
    files: dict[str, bytes]
    """The dataset's own files, as checked. Nothing else in the folder is sent."""
    manifest: Manifest
    eval_file: bytes


def plan_upload(folder: Path, repo_id: str, public: bool, allow_unlicensed: bool) -> Upload:
    """Gather the files, and check all that can be checked without the Hub."""
    if hub_id(repo_id) != (repo_id, None):
        raise IdiomAlignError(f"Name the repo as OWNER/NAME, not {repo_id!r}.")
    manifest = read_manifest(folder)
    if public:
        _check_licence(manifest, allow_unlicensed)
    if not (folder / CARD).is_file():
        raise IdiomAlignError(f"{folder / CARD} is missing, and `datasets` finds the configs in it.")
    files = {name: read_file(folder, manifest, name) for name in manifest.files}
    files |= {name: (folder / name).read_bytes() for name in (CARD, MANIFEST)}
    own = folder / EVAL_FILE
    return Upload(files, manifest, own.read_bytes() if own.is_file() else render_eval_file(manifest).encode())


def publish(upload: Upload, repo_id: str, public: bool, allow_unlicensed: bool) -> str:
    """Upload in one commit and return its address. A repo that exists keeps its visibility."""
    api = HfApi()
    try:
        remote = _remote(api, repo_id)
        if remote is None:
            api.create_repo(repo_id, repo_type=_DATASET, private=not public)
            present = set()
        else:
            present = {file.rfilename for file in remote.siblings or []}
            _check_remote(repo_id, remote, present, public, upload.manifest, allow_unlicensed)
        stale = sorted(name for name in present - upload.files.keys() if _LAYOUT.fullmatch(name))
        commit = api.create_commit(
            repo_id,
            [
                *(CommitOperationAdd(name, data) for name, data in upload.files.items()),
                *(CommitOperationDelete(name, is_folder=False) for name in stale),
            ],
            commit_message=f"Upload the dataset ({upload.manifest.written_by})",
            repo_type=_DATASET,
            parent_commit=remote.sha if remote else None,
        )
    except IdiomAlignError:
        raise
    except Exception as error:  # The client raises its own errors, its transport's and ValueError.
        status = getattr(getattr(error, "response", None), "status_code", None)
        hint = (
            " Log in with `hf auth login`, or set HF_TOKEN, with write access."
            if status in (401, 403)
            else ""
        )
        raise IdiomAlignError(f"Publishing {repo_id} failed ({_cause(error)}).{hint}") from None
    return commit.commit_url


def publish_eval_file(upload: Upload, repo_id: str) -> str:
    """Upload `eval.yaml` and say how that went. It has its own commit, since the Hub may refuse it."""
    try:
        HfApi().create_commit(
            repo_id,
            [CommitOperationAdd(EVAL_FILE, upload.eval_file)],
            commit_message=f"Upload {EVAL_FILE}",
            repo_type=_DATASET,
        )
    except Exception as error:  # As in `publish`.
        return f"The Hub did not take {EVAL_FILE} ({_cause(error)}). {STILL_TO_REQUEST}"
    return f"Uploaded {EVAL_FILE}. {STILL_TO_REQUEST}"


def _cause(error: Exception) -> str:
    return f"{type(error).__name__}: {' '.join(hide(str(error)).split())[:400]}"


def _remote(api: HfApi, repo_id: str) -> DatasetInfo | None:
    try:
        return api.dataset_info(repo_id)
    except RepositoryNotFoundError:
        return None


def _check_remote(
    repo_id: str,
    remote: DatasetInfo,
    present: set[str],
    public: bool,
    manifest: Manifest,
    allow_unlicensed: bool,
) -> None:
    if not remote.private and not public:
        flags = (
            "--public --allow-unlicensed" if manifest.from_release and not allow_unlicensed else "--public"
        )
        raise IdiomAlignError(f"{repo_id} is already public, so anyone could read the upload. Pass {flags}.")
    # Making it public would also publish every earlier commit, which we have not checked.
    if remote.private and public:
        raise IdiomAlignError(
            f"{repo_id} is private, and its history would become public with it. "
            "Upload without --public and change that in the repo's settings, or name a new repo."
        )
    if MANIFEST not in present and present - _MADE_BY_THE_HUB:
        raise IdiomAlignError(
            f"{repo_id} holds files that idiomalign did not publish. Name a new or empty repo."
        )


def _check_licence(manifest: Manifest, allow_unlicensed: bool) -> None:
    if manifest.from_release and not allow_unlicensed:
        raise IdiomAlignError(
            "This dataset comes from the authors' release, which has no licence. Keep it private, "
            "or pass --allow-unlicensed if you have their permission."
        )
