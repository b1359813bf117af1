"""Stops and resumes a run."""

import signal

from product import overrides, trainyard

SAVES_ON_STOP = {"checkpoint.every_steps": 0}


def train_in_parts(lab, faults, name, changes, parts):
    """Trains in parts, stopping after each. A part is a number of steps and the changes to resume with."""
    recipe, run = lab.prepare(name, {**changes, **SAVES_ON_STOP})
    command, done = ("train", recipe), 0
    for steps, further in parts:
        faults.signal_after_steps(steps, signal.SIGTERM)
        trainyard(*command, *overrides(further))
        command, done = ("resume", run.folder), done + steps
        assert run.status()["step"] == done
    assert run.status()["state"] == "finished"
    return run
