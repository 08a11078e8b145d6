"""Uploading a dataset repo to the Hugging Face Hub."""

import re
from collections.abc import Mapping, Sequence
from pathlib import Path

from huggingface_hub import CommitOperationAdd, CommitOperationDelete, HfApi
from huggingface_hub.errors import RepositoryNotFoundError

from idiomalign_builder.repo.card import CARD, EVAL_FILE, STILL_TO_REQUEST, render_eval_file
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.core.hub import hub_id
from lm_eval_idiomalign.data.repo import MANIFEST, read_file, read_manifest
from lm_eval_idiomalign.files.failures import cause

_DATASET = "dataset"
_LAYOUT = re.compile(
    r"data/(?:pairs|pairs_extra|match|mcq|mcq_clean|answers|[a-z]{2,3}-[a-z]{2,3})\.parquet"
    r"|plots/scores-\d+\.png|decisions\.jsonl"
)
_MADE_BY_THE_HUB = {".gitattributes"}
_LOG_IN = " Log in with `hf auth login`, or set HF_TOKEN, with write access."


class Upload:
    def __init__(self, folder: Path, repo_id: str, public: bool, allow_unlicensed: bool) -> None:
        """Gather the files, and check all that can be checked without the Hub."""
        if hub_id(repo_id) != (repo_id, None):
            raise IdiomAlignError(f"Name the repo as OWNER/NAME, not {repo_id!r}.")
        manifest = read_manifest(folder)
        self._repo_id, self._public, self._written_by = repo_id, public, manifest.written_by
        self._unlicensed = manifest.from_release and not allow_unlicensed
        if public and self._unlicensed:
            raise IdiomAlignError(
                "This dataset comes from the authors' release, which has no licence. Keep it private, "
                "or pass --allow-unlicensed if you have their permission."
            )
        if not (folder / CARD).is_file():
            raise IdiomAlignError(f"{folder / CARD} is missing, and `datasets` finds the configs in it.")
        self.files = {name: read_file(folder, manifest, name) for name in manifest.files}
        """The dataset's own files, as checked. Nothing else in the folder is sent."""
        self.files |= {name: (folder / name).read_bytes() for name in (CARD, MANIFEST)}
        own = folder / EVAL_FILE
        self.eval_file = own.read_bytes() if own.is_file() else render_eval_file(manifest).encode()

    def send(self) -> str:
        """Upload in one commit and return its address. A repo that exists keeps its visibility."""
        try:
            present, parent = self._open_repo()
            stale = sorted(name for name in present - self.files.keys() if _LAYOUT.fullmatch(name))
            return self._commit(f"Upload the dataset ({self._written_by})", self.files, stale, parent)
        except IdiomAlignError:
            raise
        except Exception as error:  # The client raises its own errors, its transport's and ValueError.
            status = getattr(getattr(error, "response", None), "status_code", None)
            hint = _LOG_IN if status in (401, 403) else ""
            raise IdiomAlignError(f"Publishing {self._repo_id} failed ({cause(error)}).{hint}") from None

    def send_eval_file(self) -> str:
        """Upload `eval.yaml` and say how that went. It has its own commit, since the Hub may refuse it."""
        try:
            self._commit(f"Upload {EVAL_FILE}", {EVAL_FILE: self.eval_file})
        except Exception as error:  # As in `send`.
            return f"The Hub did not take {EVAL_FILE} ({cause(error)}). {STILL_TO_REQUEST}"
        return f"Uploaded {EVAL_FILE}. {STILL_TO_REQUEST}"

    def _open_repo(self) -> tuple[set[str], str | None]:
        """Create the repo, or check the one that exists. Returns its files and its last commit."""
        repo_id = self._repo_id
        try:
            remote = HfApi().dataset_info(repo_id)
        except RepositoryNotFoundError:
            HfApi().create_repo(repo_id, repo_type=_DATASET, private=not self._public)
            return set(), None
        if not remote.private and not self._public:
            flags = "--public --allow-unlicensed" if self._unlicensed else "--public"
            raise IdiomAlignError(
                f"{repo_id} is already public, so anyone could read the upload. Pass {flags}."
            )
        # Making it public would also publish every earlier commit, which we have not checked.
        if remote.private and self._public:
            raise IdiomAlignError(
                f"{repo_id} is private, and its history would become public with it. "
                "Upload without --public and change that in the repo's settings, or name a new repo."
            )
        present = {file.rfilename for file in remote.siblings or []}
        if MANIFEST not in present and present - _MADE_BY_THE_HUB:
            raise IdiomAlignError(
                f"{repo_id} holds files that idiomalign did not publish. Name a new or empty repo."
            )
        return present, remote.sha

    def _commit(
        self, message: str, files: Mapping[str, bytes], stale: Sequence[str] = (), parent: str | None = None
    ) -> str:
        added = [CommitOperationAdd(name, data) for name, data in files.items()]
        deleted = [CommitOperationDelete(name, is_folder=False) for name in stale]
        commit = HfApi().create_commit(
            self._repo_id,
            [*added, *deleted],
            commit_message=message,
            repo_type=_DATASET,
            parent_commit=parent,
        )
        return commit.commit_url
