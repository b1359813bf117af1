"""Detects the machine's GPUs and runs the bundled programs."""

import json
import os
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

BUNDLE = Path(__file__).resolve().parent
Row = dict[str, Any]


class FailedError(Exception):
    pass


class SkippedError(Exception):
    """This machine cannot run the check."""


@dataclass(frozen=True)
class Host:
    torch_version: str
    torch_folder: str
    gpus: list[str]
    capability: int
    is_simulated: bool
    holds_values: bool

    @property
    def has_bf16(self) -> bool:
        return self.capability >= 80


def inspect_host() -> Host:
    # Use a child process, so that this one holds no CUDA context.
    probe = """import ctypes, json, torch
gpus = [torch.cuda.get_device_properties(index) for index in range(torch.cuda.device_count())]
capability = min((10 * gpu.major + gpu.minor for gpu in gpus), default=0)
simulator = getattr(ctypes.CDLL(None), "trainyard_simulated_gpus_hold_values", None)
simulation = [simulator is not None, simulator is None or simulator() & 1 == 1]
print(json.dumps([torch.__version__, torch.__path__[0], [gpu.name for gpu in gpus], capability, *simulation]))"""
    result = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{result.stderr}Run this with a Python that has PyTorch.")
    return Host(*json.loads(result.stdout))


def json_lines(file: Path) -> list[Row]:
    """Returns the complete lines of a file that a run may be writing."""
    return [json.loads(line) for line in file.read_text().split("\n")[:-1]] if file.exists() else []


def require_fast_kernels(run: Path) -> None:
    for log in (run / "logs").iterdir():
        if " off, so the model is " in (text := log.read_text()):
            raise FailedError(text)


class Programs:
    """The bundled programs. They use this Python's PyTorch, and keep all their files in `folder`."""

    def __init__(self, host: Host, folder: Path) -> None:
        self.host = host
        self.folder = folder
        subprocess.run(["tar", "xf", BUNDLE / "lib.tar.gz", "-C", folder], check=True)
        self.environment = {
            **os.environ,
            "LD_LIBRARY_PATH": ":".join(filter(None, [f"{folder}/lib", os.environ.get("LD_LIBRARY_PATH")])),
            "TRAINYARD_LIBTORCH": host.torch_folder,
            "XDG_STATE_HOME": str(folder),
            "XDG_CACHE_HOME": str(folder),
        }

    def new_folder(self) -> Path:
        return Path(tempfile.mkdtemp(dir=self.folder))

    def start(self, *arguments: str | Path, threads: int | None = None) -> subprocess.Popen[str]:
        variables = {**self.environment, **({"OMP_NUM_THREADS": str(threads)} if threads else {})}
        command = [BUNDLE / "bin" / "trainyard", *arguments]
        pipe = subprocess.PIPE
        return subprocess.Popen(command, env=variables, stdin=pipe, stdout=pipe, stderr=pipe, text=True)

    def run(self, *arguments: str | Path, typed: str = "", threads: int | None = None) -> str:
        with self.start(*arguments, threads=threads) as process:
            try:
                output, errors = process.communicate(typed, timeout=600)
            except subprocess.TimeoutExpired:
                process.kill()
                raise FailedError(f"trainyard {arguments[0]} was not done after 10 minutes") from None
        if process.returncode != 0:
            raise FailedError(f"trainyard {arguments[0]} ended with status {process.returncode}\n{errors}")
        return output
