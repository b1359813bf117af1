"""Drives Trainyard as a user does: through the command line and the run folder."""

import contextlib
import json
import os
import pty
import random
import signal
import socket
import subprocess
import time
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import torch
import xxhash
from safetensors.torch import load_file

PROGRAMS = Path(__file__).resolve().parents[2] / "build" / "bin"
TIMEOUT_SECONDS = 240
LOOPBACK = "127.0.0.1"


def attempt(*command):
    """Runs a command that may fail. A time-out ends its children too."""
    words = [str(word) for word in command]
    with subprocess.Popen(
        words, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, stderr=subprocess.PIPE, start_new_session=True
    ) as process:
        try:
            output, errors = process.communicate(timeout=TIMEOUT_SECONDS)
        except BaseException:
            os.killpg(process.pid, signal.SIGKILL)
            raise
    return subprocess.CompletedProcess(words, process.returncode, output.decode(), errors.decode(errors="replace"))


def execute(*command):
    """Returns the standard output of a command that must succeed."""
    result = attempt(*command)
    assert result.returncode == 0, f"{' '.join(result.args)}: status {result.returncode}\n{result.stderr}"
    return result.stdout


def trainyard(*arguments):
    return execute(PROGRAMS / "trainyard", *arguments)


def trainyard_fails(status, *arguments):
    """Returns the result of a command that must end with `status`."""
    result = attempt(PROGRAMS / "trainyard", *arguments)
    assert result.returncode == status, f"{' '.join(result.args)}: status {result.returncode}\n{result.stderr}"
    return result


def on_terminal(*command, typed=""):
    """Runs the command on a pseudo-terminal and returns everything that it prints."""
    ours, theirs = pty.openpty()
    os.write(ours, typed.encode())
    with subprocess.Popen(["timeout", str(TIMEOUT_SECONDS), *command], stdin=theirs, stdout=theirs, stderr=theirs):
        os.close(theirs)
        shown = b""
        # Reading fails once the other end is closed and all is read.
        with contextlib.suppress(OSError):
            while more := os.read(ours, 4096):
                shown += more
    os.close(ours)
    return shown.decode()


def is_free(port):
    with socket.socket() as probe:
        try:
            probe.bind((LOOPBACK, port))
        except OSError:
            return False
        return True


def free_port():
    """Picks a port below the ephemeral range and Slurm's range, so that it stays free."""
    return next(port for port in random.SystemRandom().sample(range(10000, 20000), 100) if is_free(port))


def wait_until(condition, pause=0.02):
    deadline = time.monotonic() + TIMEOUT_SECONDS
    while not condition():
        assert time.monotonic() < deadline, "it never came to that"
        time.sleep(pause)


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


def complete_lines(file):
    """Returns the complete lines of a file that a live run may be writing, or may not have created yet."""
    return json_lines(file.read_text().rpartition("\n")[0]) if file.exists() else []


def overrides(changes):
    return tuple(
        f"{key}={json.dumps(value) if isinstance(value, list | bool) else value}" for key, value in changes.items()
    )


def write_recipe(path, settings):
    """`settings` has dotted keys. JSON is valid YAML."""
    recipe = {}
    for key, value in settings.items():
        *sections, name = key.split(".")
        section = recipe
        for part in sections:
            section = section.setdefault(part, {})
        section[name] = value
    path.write_text(json.dumps(recipe, default=str))
    return path


@dataclass(frozen=True)
class Run:
    folder: Path
    settings: dict

    def metrics(self, split="train"):
        """Returns one row per step: the last one, if the step was repeated."""
        rows = complete_lines(self.folder / "metrics.jsonl")
        return list({row["step"]: row for row in rows if row["split"] == split}.values())

    def events(self, name):
        return [event for event in complete_lines(self.folder / "events.jsonl") if event["event"] == name]

    def status(self):
        return json.loads(trainyard("status", self.folder, "--json"))

    def wait_for(self, state):
        wait_until(lambda: self.status()["state"] in (state, "failed", "finished"))
        assert self.status()["state"] == state, self.status()

    @contextlib.contextmanager
    def sending(self, command):
        """The command is pending when the `with` block begins, and has taken effect when the block ends."""
        with subprocess.Popen([PROGRAMS / "trainyard", command, self.folder]) as sender:
            wait_until(lambda: any(self.folder.glob("control/commands/*.request")))
            yield
            assert sender.wait(TIMEOUT_SECONDS) == 0

    def signal_rank(self, rank, number):
        os.kill(self.status()["pids"][rank], number)

    def end_processes(self):
        """Kills the supervisor, if there is one, which also kills the ranks."""

        def are_gone():
            pids = json.loads(attempt(PROGRAMS / "trainyard", "status", self.folder, "--json").stdout or "{}").get(
                "pids"
            )
            with contextlib.suppress(OSError):
                if pids and Path(f"/proc/{(parent := parent_of(pids[0]))}/comm").read_text() == "trainyard\n":
                    os.kill(parent, signal.SIGKILL)
            return not pids

        wait_until(are_gone)

    def memory(self):
        """Returns each rank's measurements."""
        return self.events("memory")[-1]["ranks"]

    def checkpoint_steps(self):
        return [checkpoint["step"] for checkpoint in json.loads(trainyard("checkpoints", self.folder, "--json"))]

    def checkpoint(self, step):
        listed = json.loads(trainyard("checkpoints", self.folder, "--json"))
        (path,) = (checkpoint["path"] for checkpoint in listed if checkpoint["step"] == step)
        return Path(path)

    def assert_checksums_match(self, step):
        folder = self.checkpoint(step)
        files = json.loads((folder / "manifest.json").read_text())["files"]
        assert {file["name"]: file["checksum"] for file in files} == {
            path.name: xxhash.xxh3_64_hexdigest(path.read_bytes()) for path in folder.glob("*.safetensors")
        }

    def tensors(self, step, kind="weight"):
        """Returns each trained parameter's flat `weight`, `exp_avg` or `exp_avg_sq`, joined from the ranks' shards."""
        pieces = defaultdict(list)
        for file in self.checkpoint(step).glob("rank_*.safetensors"):
            for key, piece in load_file(file).items():
                piece_kind, name, first = key.split(":")
                if piece_kind == kind:
                    pieces[name].append((int(first), piece))
        assert pieces, f"no {kind} in the checkpoint of step {step}"
        return {name: join_pieces(name, parts) for name, parts in pieces.items()}


def parent_of(pid):
    return int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])


def assert_same_run(actual, expected):
    """Compares every step's metrics and the last checkpoint, bit for bit."""
    keys = ("step", "epoch", "loss", "accuracy", "lr", "grad_norm", "samples", "tokens", "loss_scale", "skipped")
    rows, expected_rows = ([[row.get(key) for key in keys] for row in run.metrics()] for run in (actual, expected))
    assert rows and rows == expected_rows
    for kind in ("weight", "exp_avg", "exp_avg_sq"):
        torch.testing.assert_close(actual.tensors(len(rows), kind), expected.tensors(len(rows), kind), rtol=0, atol=0)


def join_pieces(name, pieces):
    whole = torch.empty(0)
    for first, piece in sorted(pieces, key=lambda pair: pair[0]):
        assert piece.dtype == torch.float32, f"{name} is saved as {piece.dtype}"
        assert first == len(whole), f"the pieces of {name} overlap or leave a gap at {first}"
        whole = torch.cat([whole, piece])
    return whole
