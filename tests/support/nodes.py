"""Starts the launchers of a multi-node run, all on loopback."""

import os
import subprocess

import pytest
from product import wait_until


class Machines:
    """Commands that run side by side."""

    def __init__(self, folder):
        self.folder = folder
        self.logs = {}

    def start(self, *command, **variables):
        log = self.folder / f"{len(self.logs)}.log"
        environment = {**os.environ, "OMP_NUM_THREADS": "1", **{name: str(value) for name, value in variables.items()}}
        with log.open("w") as output:
            process = subprocess.Popen(
                [str(word) for word in command], stdin=subprocess.DEVNULL, stdout=output, stderr=output, env=environment
            )
        self.logs[process] = log
        return process

    def output(self):
        return "\n".join(log.read_text() for log in self.logs.values())

    def wait_until(self, condition):
        """Waits for `condition`, and fails at once if a command has failed."""
        wait_until(lambda: any(process.poll() for process in self.logs) or condition(), pause=0.05)
        assert not any(process.poll() for process in self.logs), self.output()

    def wait_for_step(self, run, step):
        self.wait_until(lambda: run.metrics() and run.status()["step"] >= step and run.status()["state"] == "running")

    def finish(self):
        self.wait_until(lambda: all(process.poll() == 0 for process in self.logs))


@pytest.fixture
def machines(tmp_path):
    started = Machines(tmp_path)
    yield started
    # torchrun stops its ranks only if it can shut down cleanly.
    for process in started.logs:
        process.terminate()
    for process in started.logs:
        try:
            process.wait(timeout=40)
        except subprocess.TimeoutExpired:
            process.kill()
