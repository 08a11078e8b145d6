import base64
import hashlib
import json
import os
import subprocess
import sys
from urllib.parse import unquote, urlsplit

import pytest
import yaml
from huggingface_hub import constants

from idiomalign_builder.build import build
from lm_eval_idiomalign.core.errors import IdiomAlignError
from lm_eval_idiomalign.data import repo
from lm_eval_idiomalign.data.benchmark import open_benchmark
from tests.builder.helpers import WordEmbedder, contents, embedding_server, idiomalign
from tests.support.harness import run_lm_eval, saved_results
from tests.support.server import LoopbackServer, QuietHandler

SHA = "a" * 40


def _oid(data):
    return hashlib.sha1(data).hexdigest()


class _Hub(QuietHandler):
    """The part of the Hub's API that one dataset, me/idioms, needs."""

    def do_GET(self):
        hub = self.server
        hub.paths.append(self.path)
        if hub.private is None:
            self.send_response(404)
            self.send_header("X-Error-Code", "RepoNotFound")
            self.end_headers()
        elif "/resolve/" in self.path:
            self.send_file()
        elif "/tree/" in self.path:
            self.answer(self.listing())
        else:
            siblings = [{"rfilename": name} for name in hub.files]
            self.answer({"id": "me/idioms", "sha": SHA, "private": hub.private, "siblings": siblings})

    def do_HEAD(self):
        self.send_file()

    def send_file(self):
        data = self.server.files.get(unquote(urlsplit(self.path).path).split("/", 6)[-1])
        self.send_response(404 if data is None else 200)
        self.send_header(*(("X-Error-Code", "EntryNotFound") if data is None else ("ETag", _oid(data))))
        self.send_header("X-Repo-Commit", SHA)
        self.send_header("Content-Length", str(len(data or b"")))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data or b"")

    def listing(self):
        files = [
            {"type": "file", "path": name, "size": len(data), "oid": _oid(data)}
            for name, data in self.server.files.items()
        ]
        entries = [*files, *({"type": "directory", "path": name, "oid": SHA} for name in ("data", "plots"))]
        url = urlsplit(self.path)
        folder = url.path.split("/", 7)[7:] or [""]
        if "recursive=true" in url.query.lower():
            return [entry for entry in entries if entry["path"].startswith(folder[0])]
        return [entry for entry in entries if entry["path"].rpartition("/")[0] == folder[0]]

    def do_POST(self):
        hub, body = self.server, self.rfile.read(int(self.headers["Content-Length"]))
        hub.paths.append(self.path)
        if self.headers["Authorization"] != "Bearer hf_test":
            self.respond(401, b'{"error": "Invalid credentials"}')
        elif self.path == "/api/repos/create":
            hub.private = json.loads(body)["visibility"] == "private"
            self.answer({"url": f"{hub.url}/datasets/me/idioms"})
        elif self.path == "/api/datasets/me/idioms/preupload/main":
            mode = {"uploadMode": "regular", "shouldIgnore": False}
            self.answer({"files": [{"path": file["path"], **mode} for file in json.loads(body)["files"]]})
        elif self.path == "/api/datasets/me/idioms/commit/main":
            if hub.refuses_benchmarks and b'"path": "eval.yaml"' in body:
                self.respond(400, b'{"error": "Invalid evaluation_framework"}')
                return
            hub.commits += b'"path": "eval.yaml"' not in body
            for line in map(json.loads, body.splitlines()):
                if line["key"] == "file":
                    hub.files[line["value"]["path"]] = base64.b64decode(line["value"]["content"])
                elif line["key"] == "deletedFile":
                    del hub.files[line["value"]["path"]]
            self.answer({"commitUrl": f"{hub.url}/datasets/me/idioms/commit/{SHA}", "commitOid": SHA})
        else:
            self.answer({})

    def answer(self, value):
        self.respond(200, json.dumps(value).encode())


@pytest.fixture
def hub(monkeypatch):
    server = LoopbackServer(_Hub)
    server.private, server.files, server.commits, server.paths = None, {}, 0, []
    server.refuses_benchmarks = False
    monkeypatch.setattr(constants, "ENDPOINT", server.url)
    monkeypatch.setenv("HF_TOKEN", "hf_test")
    yield server
    server.close()


def mark_unlicensed(folder):
    path = folder / repo.MANIFEST
    path.write_text(json.dumps(json.loads(path.read_text()) | {"licence": repo.NO_LICENCE}))


def test_one_private_commit_holds_only_the_datasets_files(dataset, hub):
    own = {name: data for name, data in contents(dataset).items() if not name.startswith((".", "review/"))}
    (dataset / ".env").write_text("secret")
    (dataset / "data/notes.parquet").write_text("private")
    assert f"/commit/{SHA}" in idiomalign("publish", dataset, "me/idioms")
    assert (hub.private, hub.commits, hub.files) == (True, 1, own)


def test_eval_yaml_lists_the_tasks_that_the_dataset_can_run(dataset, hub):
    assert "allow-list" in idiomalign("publish", dataset, "me/idioms")
    benchmark = yaml.safe_load(hub.files["eval.yaml"])
    assert list(benchmark) == ["name", "description", "evaluation_framework", "tasks"]
    assert {"id": "gidiomalign_gen", "config": "pairs", "split": "test"} in benchmark["tasks"]
    assert {task["config"] for task in benchmark["tasks"]} <= repo.read_manifest(dataset).configs.keys()
    assert not any("demo" in task["id"] for task in benchmark["tasks"])


def test_a_refused_eval_yaml_does_not_hold_up_the_data(dataset, hub):
    hub.refuses_benchmarks = True
    assert "did not take eval.yaml" in idiomalign("publish", dataset, "me/idioms")
    assert ("data/pairs.parquet" in hub.files, "eval.yaml" in hub.files) == (True, False)


def test_a_dry_run_lists_the_files_and_sends_nothing(dataset, hub):
    assert "data/pairs.parquet" in idiomalign("publish", dataset, "me/idioms", "--dry-run")
    assert hub.paths == []


def test_a_later_upload_removes_stale_configs_only(dataset, hub):
    hub.private, hub.files = (
        True,
        dict.fromkeys([repo.MANIFEST, "data/mcq.parquet", "data/answers.parquet", "LICENSE"], b"old"),
    )
    idiomalign("publish", dataset, "me/idioms")
    assert (hub.commits, [name for name, data in hub.files.items() if data == b"old"]) == (1, ["LICENSE"])


def test_a_conversion_goes_public_only_with_the_flag(dataset, hub):
    mark_unlicensed(dataset)
    with pytest.raises(IdiomAlignError, match="no licence"):
        idiomalign("publish", dataset, "me/idioms", "--public")
    assert hub.paths == []
    idiomalign("publish", dataset, "me/idioms", "--public", "--allow-unlicensed")
    assert (hub.private, hub.commits) == (False, 1)
    with pytest.raises(IdiomAlignError, match=r"already public.*--allow-unlicensed"):
        idiomalign("publish", dataset, "me/idioms")
    assert hub.commits == 1


@pytest.mark.parametrize(
    ("private", "files", "flags", "message"),
    [
        (False, [], [], "already public"),
        (True, [], ["--public"], "its history"),
        (True, ["README.md", "train.csv"], [], "did not publish"),
    ],
)
def test_an_existing_repo_is_not_exposed_or_overwritten(dataset, hub, private, files, flags, message):
    hub.private, hub.files = private, dict.fromkeys(files, b"")
    with pytest.raises(IdiomAlignError, match=message):
        idiomalign("publish", dataset, "me/idioms", *flags)
    assert hub.commits == 0


def test_a_bad_name_a_changed_file_and_a_bad_token_are_named(dataset, hub, monkeypatch):
    with pytest.raises(IdiomAlignError, match="OWNER/NAME"):
        idiomalign("publish", dataset, "idioms")
    monkeypatch.setenv("HF_TOKEN", "hf_wrong")
    with pytest.raises(IdiomAlignError, match="hf auth login") as caught:
        idiomalign("publish", dataset, "me/idioms")
    assert "hf_wrong" not in str(caught.value)
    (dataset / "data/de-en.parquet").write_bytes(b"changed")
    with pytest.raises(IdiomAlignError, match="does not match its hash"):
        idiomalign("publish", dataset, "me/idioms")


_LOAD = """
import json, datasets
datasets.config.USE_PARQUET_EXPORT = False  # That asks another host.
print(json.dumps([datasets.load_dataset("me/idioms", c, split="test")["id"][:] for c in ("pairs", "match")]))
"""


def test_wiktionarys_tables_are_built_published_loaded_and_scored(shared_data, hub, tmp_path):
    tables, out = [str(path) for path in (shared_data / "wiktionary-idioms").glob("*.csv")], tmp_path / "out"
    credit = "Wiktionary's contributors"
    funnel = build(tables, out, WordEmbedder(), licence="cc-by-sa-3.0", credit=credit).build
    assert (len(funnel.entries), len(funnel.alignments)) == (17, 136)
    assert not any(pair.stated for pair in funnel.alignments.values())  # No table is English.
    idiomalign("publish", out, "me/idioms", "--public")
    assert (hub.private, b"license: cc-by-sa-3.0" in hub.files["README.md"]) == (False, True)

    environment = {"HF_ENDPOINT": hub.url, "HF_HOME": str(tmp_path / "hf"), "HF_UPDATE_DOWNLOAD_COUNTS": "0"}
    environment |= {"HF_HUB_CACHE": str(tmp_path / "hf/hub"), "HF_HUB_DISABLE_TELEMETRY": "1"}
    printed = subprocess.check_output([sys.executable, "-c", _LOAD], env=os.environ | environment)
    data = open_benchmark(out)
    assert json.loads(printed) == [[row.id for row in data.rows(config)] for config in ("pairs", "match")]

    embeddings = embedding_server()
    environment |= {"IDIOMALIGN_DATA": "me/idioms", "IDIOMALIGN_LANGUAGES": "es,pl"}
    tasks = {"gidiomalign_match_cloze": "match", "gidiomalign_gen": "pairs"}
    run_lm_eval(
        *("--model", "dummy", "--tasks", ",".join(tasks), "--output_path", tmp_path / "results"),
        env=environment | {"IDIOMALIGN_EMBEDDER": f"{embeddings.url}/v1#words"},
    )
    embeddings.close()
    results = saved_results(tmp_path / "results")
    for task, config in tasks.items():
        assert results["n-samples"][f"{task}_es_pl"]["effective"] == len(data.direction(config, "es_pl")) > 0
        assert data.digest(config) in json.dumps(results["configs"][f"{task}_es_pl"]["metadata"])
