"""Trainyard as a user meets it: the command line and the run folder."""

import json
import os
import signal
import subprocess
from collections import defaultdict
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file

PROGRAMS = Path(__file__).resolve().parents[2] / "build" / "bin"
TIMEOUT_SECONDS = 240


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


def json_lines(text):
    return [json.loads(line) for line in text.split("\n") if line]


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
        rows = json_lines((self.folder / "metrics.jsonl").read_text())
        return [row for row in rows if row["split"] == split]

    def events(self, name):
        return [event for event in json_lines((self.folder / "events.jsonl").read_text()) if event["event"] == name]

    def memory(self):
        """What each rank measured."""
        return self.events("memory")[-1]["ranks"]

    def checkpoint(self, step):
        listed = json.loads(trainyard("checkpoints", self.folder, "--json"))
        (path,) = (checkpoint["path"] for checkpoint in listed if checkpoint["step"] == step)
        return Path(path)

    def tensors(self, step, kind="weight"):
        """Each trained parameter's flat `weight`, `exp_avg` or `exp_avg_sq`, joined from the ranks' pieces."""
        pieces = defaultdict(list)
        for file in self.checkpoint(step).glob("rank_*.safetensors"):
            for key, piece in load_file(file).items():
                piece_kind, name, first = key.split(":")
                if piece_kind == kind:
                    pieces[name].append((int(first), piece))
        assert pieces, f"no {kind} in the checkpoint of step {step}"
        return {name: join_pieces(name, parts) for name, parts in pieces.items()}


def join_pieces(name, pieces):
    whole = torch.empty(0)
    for first, piece in sorted(pieces, key=lambda pair: pair[0]):
        assert piece.dtype == torch.float32, f"{name} is saved as {piece.dtype}"
        assert first == len(whole), f"the pieces of {name} overlap or leave a gap at {first}"
        whole = torch.cat([whole, piece])
    return whole
