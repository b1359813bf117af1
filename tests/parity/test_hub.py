"""Compares the hub client with huggingface_hub, on a local test server."""

import base64
import contextlib
import dataclasses
import shutil
import time
from pathlib import Path

import pytest
from hub_server import FILES, NAME, TEMPLATE, Reply, serving
from huggingface_hub import hf_hub_download, scan_cache_dir
from huggingface_hub.errors import EntryNotFoundError
from product import LOOPBACK, Run, assert_same_run, free_port, trainyard, trainyard_fails
from settings import LORA


def download(name=NAME):
    folder = Path(trainyard("download", name).strip())
    return {file.name: file.read_bytes() for file in folder.iterdir()}


def layout(cache):
    """Returns each file's content or link target, except for lock files."""
    repository = cache / "models--owner--model"
    return {
        str(file.relative_to(repository)): file.readlink() if file.is_symlink() else file.read_bytes()
        for file in repository.rglob("*")
        if file.is_file()
    }


def elsewhere(request, reply):
    """Redirects with the file's metadata but no size, to a URL whose response has no metadata."""
    if request.path.endswith("?stored"):
        return Reply(200, body=FILES[request.file.removesuffix("?stored")])
    if reply.status != 200:
        return reply
    described = {"X-Repo-Commit": reply.headers["X-Repo-Commit"], "X-Linked-Etag": reply.headers["ETag"]}
    return Reply(302, {"Location": request.path + "?stored", **described}, b"Found")


SERVERS = {
    "the hub": lambda _, reply: reply,
    "bare 404": lambda _, reply: Reply(404) if reply.status == 404 else reply,
    "no commit": lambda _, reply: Reply(404, {"X-Error-Code": "EntryNotFound"}) if reply.status == 404 else reply,
    "no length": lambda _, reply: dataclasses.replace(reply, has_length=False),
    "redirects": elsewhere,
}


@pytest.mark.parametrize(
    ("server", "revision"), [*((server, "main") for server in SERVERS), ("the hub", "refs/pr/1"), ("the hub", "commit")]
)
def test_the_cache_is_the_one_that_huggingface_hub_leaves(hub, tmp_path, server, revision):
    changed = FILES | {"config.json": b"{ }"}
    commit = hub.push("refs/pr/1", changed)
    revision = commit if revision == "commit" else revision
    hub.intercept = SERVERS[server]
    assert download(f"{NAME}@{revision}") == (FILES if revision == "main" else changed)

    for file in {request.file for request in hub.requests if request.method == "HEAD"}:
        with contextlib.suppress(EntryNotFoundError):
            hf_hub_download(NAME, file, revision=revision, endpoint=hub.url, cache_dir=tmp_path / "theirs", token=False)
    cache = tmp_path / "ours/hub"
    assert layout(cache) == layout(tmp_path / "theirs")
    assert not scan_cache_dir(cache).warnings
    assert {lock.stat().st_mode & 0o777 for lock in cache.rglob("*.lock")} == {0o664}


def fail_template(hub, *replies):
    waiting = list(replies)
    hub.intercept = lambda request, reply: waiting.pop(0) if waiting and request.file == TEMPLATE else reply


def test_a_transient_404_is_not_remembered_and_an_error_does_not_mean_missing(hub, monkeypatch):
    fail_template(hub, Reply(404), Reply(503, {"Retry-After": "3600"}), Reply(403))
    without = download()
    assert without.keys() == FILES.keys() - {TEMPLATE}
    assert "HTTP 503, and the server asks to wait 3600 s" in trainyard_fails(2, "download", NAME).stderr
    assert "HTTP 403" in trainyard_fails(2, "download", NAME).stderr
    with monkeypatch.context() as patch:
        patch.setenv("HF_ENDPOINT", f"http://{LOOPBACK}:{free_port()}")
        assert download() == without, "with no hub to ask, the cache serves"
    assert download() == FILES


@pytest.mark.parametrize(
    ("reply", "seconds"),
    [
        (Reply(429, {"Retry-After": "2"}), 3),
        (Reply(429, {"RateLimit": '"resolvers";r=0;t=1', "Retry-After": "3600"}), 2),
        (Reply(503), 1),
    ],
)
def test_a_busy_hub_gets_the_time_it_asks_for(hub, reply, seconds):
    fail_template(hub, reply)
    start = time.monotonic()
    assert download() == FILES
    assert time.monotonic() - start >= seconds


def test_a_stale_token_blocks_only_what_needs_one(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_stale")
    invalid = Reply(401, {"X-Error-Message": "Invalid credentials in Authorization header"})
    hub.intercept = lambda request, _: invalid if request.authorization else Reply(401)
    assert "did not accept the access token" in trainyard_fails(2, "download", NAME).stderr
    hub.intercept = lambda request, reply: invalid if request.authorization else reply
    assert download() == FILES


def test_a_gated_model_that_huggingface_hub_cached_needs_no_token(hub, tmp_path):
    for file in FILES:
        hf_hub_download(NAME, file, endpoint=hub.url, cache_dir=tmp_path / "ours/hub", token=False)
    hub.intercept = lambda *_: Reply(401, {"X-Error-Code": "GatedRepo"})
    assert download() == FILES


def test_the_token_follows_redirects_only_within_the_endpoint(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_good")
    with serving() as other:
        other.push("main", FILES)

        def redirect(request, _reply):
            if request.path.startswith("/old"):
                return Reply(307, {"Location": hub.url + request.path.removeprefix("/old")})
            return Reply(307, {"Location": other.url + request.path})

        hub.intercept = redirect
        monkeypatch.setenv("HF_ENDPOINT", hub.url + "/old")
        assert download() == FILES
    assert {request.authorization for request in hub.requests} == {"Bearer hf_good"}
    assert {request.authorization for request in other.requests} == {None}


def test_a_password_in_the_endpoint_is_sent_and_never_shown(hub, monkeypatch):
    monkeypatch.setenv("HF_TOKEN", "hf_good")
    monkeypatch.setenv("HF_ENDPOINT", hub.url.replace("//", "//me:secret@"))
    gated, busy = Reply(401, {"X-Error-Code": "GatedRepo"}), Reply(503, {"Retry-After": "3600"})
    for refusal in (Reply(404), Reply(401), Reply(403), gated, busy):
        hub.intercept = lambda *_, refusal=refusal: refusal
        errors = trainyard_fails(2, "download", NAME).stderr
        assert hub.url in errors
        assert "secret" not in errors
    assert {request.authorization for request in hub.requests} == {"Basic " + base64.b64encode(b"me:secret").decode()}


@pytest.mark.usefixtures("hub")
def test_variables_in_the_caches_path_are_expanded(tmp_path, monkeypatch):
    monkeypatch.setenv("DISK", str(tmp_path))
    monkeypatch.setenv("PART", "a")
    monkeypatch.setenv("HF_HOME", "$DISK/${PART}b/$NOT_SET")
    assert trainyard("download", NAME).startswith(f"{tmp_path}/ab/$NOT_SET/hub/")


@pytest.mark.usefixtures("hub")
def test_an_unknown_revision_is_named():
    assert "has no revision v9" in trainyard_fails(2, "download", f"{NAME}@v9").stderr


@pytest.mark.parametrize("cache", ["moved on", "emptied"])
def test_a_run_resumes_on_its_commit(hub, lab, tmp_path, cache):
    files = {file.name: file.read_bytes() for file in lab.model("llama-tied").iterdir()}
    hub.push("refs/pr/2", files)
    name = f"{NAME}@refs/pr/2"
    run = lab.train_anew("llama-tied", {**LORA, "model.source": name, "model.tokenizer": name})

    hub.push("refs/pr/2", files | {"model.safetensors": files["model.safetensors"][:-4] + b"\0\0\0\0"})
    if cache == "emptied":
        shutil.rmtree(tmp_path / "ours")
    hf_hub_download(
        NAME, "config.json", revision="refs/pr/2", endpoint=hub.url, cache_dir=tmp_path / "ours/hub", token=False
    )
    trainyard("resume", run.folder, "--from", "step:3", "--into", tmp_path / "again")
    assert_same_run(Run(tmp_path / "again", {}), run)
