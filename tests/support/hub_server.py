"""A mock hub on loopback with one repository, owner/model. A test may change its responses."""

import contextlib
import hashlib
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote

import pytest
from product import LOOPBACK


@dataclass
class Reply:
    status: int
    headers: dict = field(default_factory=dict)
    body: bytes = b""
    has_length: bool = True


@dataclass
class Request:
    method: str
    path: str
    authorization: str | None

    @property
    def file(self):
        return self.path.split("/", 5)[-1]


class Hub:
    def __init__(self):
        self.commits = {}
        self.references = {}
        self.requests = []
        self.intercept = lambda _request, reply: reply
        self.url = ""

    def push(self, reference, files):
        commit = hashlib.sha1(repr(files).encode()).hexdigest()
        self.commits[commit] = files
        self.references[reference] = commit
        return commit

    def answer(self, request):
        if not request.path.startswith("/owner/model/resolve/"):
            return Reply(404, {"X-Error-Code": "RepoNotFound"})
        revision = unquote(request.path.split("/")[4])
        commit = self.references.get(revision, revision)
        if commit not in self.commits:
            return Reply(404, {"X-Error-Code": "RevisionNotFound"})
        content = self.commits[commit].get(request.file)
        if content is None:
            return Reply(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        return Reply(200, {"X-Repo-Commit": commit, "ETag": f'"{hashlib.sha256(content).hexdigest()}"'}, content)


@contextlib.contextmanager
def serving():
    hub = Hub()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            request = Request(self.command, self.path, self.headers.get("Authorization"))
            hub.requests.append(request)
            reply = hub.intercept(request, hub.answer(request))
            self.send_response(reply.status)
            for name, value in reply.headers.items():
                self.send_header(name, value)
            if reply.has_length:
                self.send_header("Content-Length", str(len(reply.body)))
            self.end_headers()
            if self.command == "GET":
                self.wfile.write(reply.body)

        def do_HEAD(self):
            self.do_GET()

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer((LOOPBACK, 0), Handler) as server:
        hub.url = f"http://{LOOPBACK}:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield hub
        finally:
            server.shutdown()


NAME = "owner/model"
TEMPLATE = "chat_template.jinja"
FILES = {"config.json": b"{}", "tokenizer.json": b"[1]", TEMPLATE: b"{{ 1 }}", "model.safetensors": b"weights" * 999}


@pytest.fixture
def hub(tmp_path, monkeypatch):
    for name in ("HF_TOKEN", "HF_HUB_CACHE", "HUGGINGFACE_HUB_CACHE", "HF_HUB_OFFLINE"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("HF_HOME", str(tmp_path / "ours"))
    monkeypatch.setenv("no_proxy", LOOPBACK)
    with serving() as server:
        monkeypatch.setenv("HF_ENDPOINT", server.url)
        server.push("main", FILES)
        yield server
