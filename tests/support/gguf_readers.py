"""The real llama.cpp and Ollama, each as a server that only this test can reach."""

import contextlib
import http.client
import json
import os
import signal
import socket
import subprocess
import tempfile
from pathlib import Path

import pytest
from product import LOOPBACK, TIMEOUT_SECONDS, free_port, wait_until

DEPENDENCIES = Path(__file__).resolve().parents[2] / ".deps"
PROGRAMS = {"llama-server": DEPENDENCIES / "llama.cpp/bin/llama-server", "ollama": DEPENDENCIES / "ollama/bin/ollama"}


def program(name):
    if not PROGRAMS[name].exists():
        pytest.skip(f"{name} is not installed: ./dev test installs it if it finds micromamba, mamba or conda")
    return PROGRAMS[name]


class Server:
    def __init__(self, family, address):
        self.family, self.address = family, address

    def request(self, path, body=None):
        with socket.socket(self.family) as link:
            link.settimeout(TIMEOUT_SECONDS)
            link.connect(self.address)
            connection = http.client.HTTPConnection("localhost")
            connection.sock = link
            connection.request("GET" if body is None else "POST", path, body and json.dumps(body))
            response = connection.getresponse()
            return response.status, response.read().decode(errors="replace")

    def ask(self, path, **body):
        status, text = self.request(path, body)
        assert status == 200, text
        return json.loads(text)

    @contextlib.contextmanager
    def running(self, command, health, log, environment=None):
        def is_ready():
            assert process.poll() is None, log.read_text(errors="replace")[-2000:]
            with contextlib.suppress(OSError):
                return self.request(health)[0] == 200

        with log.open("wb") as output:
            process = subprocess.Popen(command, stdout=output, stderr=output, env=environment, start_new_session=True)
        try:
            wait_until(is_ready)
            yield self
        finally:
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()


class LlamaCpp(Server):
    def tokenize(self, text):
        return self.ask("/tokenize", content=text, add_special=True, parse_special=True)["tokens"]

    def chat_ids(self, messages):
        return self.tokenize(self.ask("/apply-template", messages=messages)["prompt"])

    def continue_greedily(self, ids, count, **options):
        return self.ask(
            "/completion", prompt=ids, n_predict=count, temperature=0, return_tokens=True, cache_prompt=False, **options
        )


@contextlib.contextmanager
def llama_cpp(file, *options):
    """Runs attention in fp32, so that an fp32 file can be compared with a tight tolerance."""
    # A socket's path must be short.
    with tempfile.TemporaryDirectory() as folder:
        address = f"{folder}/llama.sock"
        command = [program("llama-server"), "--model", file, "--host", address, "--offline", "--no-ui", "--no-warmup"]
        command += ["--device", "none", "--threads", "1", "--parallel", "1", "--ctx-size", "1024", "--fit", "off"]
        command += ["--flash-attn", "off", "--cache-type-k", "f32", "--cache-type-v", "f32", "--skip-chat-parsing"]
        command += options
        with LlamaCpp(socket.AF_UNIX, address).running(command, "/health", Path(folder, "log")) as server:
            yield server


class Ollama(Server):
    def __init__(self, home):
        super().__init__(socket.AF_INET, (LOOPBACK, free_port()))
        self.environment = {"HOME": str(home), "OLLAMA_HOST": "{}:{}".format(*self.address), "OLLAMA_NO_CLOUD": "1"}

    def create(self, name, modelfile):
        command = [program("ollama"), "create", name, "-f", modelfile]
        result = subprocess.run(command, env=self.environment, capture_output=True, timeout=TIMEOUT_SECONDS)
        assert result.returncode == 0, result.stderr.decode()[-500:]

    def chat(self, name, messages, count, **more):
        options = {"temperature": 0, "repeat_penalty": 1, "num_predict": count, "num_thread": 1, "num_ctx": 512}
        return self.ask("/api/chat", model=name, messages=messages, stream=False, options=options, **more)

    def render(self, name, messages, **more):
        return self.chat(name, messages, 1, _debug_render_only=True, **more)["_debug_info"]["rendered_template"]


@contextlib.contextmanager
def ollama(home):
    server = Ollama(home)
    with server.running([program("ollama"), "serve"], "/api/version", home / "log", server.environment):
        yield server
