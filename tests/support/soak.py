"""Repeatedly kills a run's ranks and supervisor, and compares the result with an uninterrupted run."""

import argparse
import contextlib
import json
import os
import random
import signal
import tempfile
import time
from collections import Counter
from pathlib import Path

from product import Run, assert_same_run, parent_of, trainyard, wait_until, write_recipe

MOMENTS = ["start", "step", "save"]
SETTINGS = {
    "model.source": "preset:tiny-gpt2",
    "model.dropout": 0.1,
    "data.train": "rows.jsonl",
    "data.validation": "rows.jsonl",
    "train.epochs": 1_000_000,
    "train.batch_size": 4,
    "train.precision": "fp16",
    "train.loss_scale.window": 20,
    "train.max_restarts": 1_000_000,
    "optimizer.lr": 1e-3,
    "schedule.type": "constant",
    "schedule.warmup_steps": 1000,
    "parallel.device": "cpu",
    "parallel.ranks": 2,
    "parallel.zero": 3,
    "checkpoint.every_steps": 3,
    "checkpoint.keep": 2,
    "checkpoint.keep_epoch_ends": False,
}


def processes_of(run):
    """Returns the run's live processes, which all have its folder on their command line."""
    found = set()
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if str(run.folder).encode() in (folder / "cmdline").read_bytes():
                found.add(int(folder.name))
    return found


def written_status(run):
    """Reads status.json directly, which is faster than the command, since steps take milliseconds."""
    return json.loads((run.folder / "control/status.json").read_text())


def is_saving(run):
    return any((run.folder / "checkpoints").glob(".draft_*"))


def await_moment(run, moment, generator):
    def spin(condition):
        wait_until(lambda: condition() or written_status(run)["state"] in ("finished", "failed"), pause=0.0002)

    if moment == "start":
        began, delay = time.monotonic(), generator.uniform(0, 1)
        spin(lambda: time.monotonic() > began + delay or written_status(run)["state"] == "running")
        return
    spin(lambda: written_status(run)["state"] == "running")
    step = written_status(run)["step"] + generator.randint(1, 6)
    spin(lambda: written_status(run)["step"] >= step)
    if moment == "save":
        spin(lambda: is_saving(run))
    time.sleep(generator.uniform(0, 0.002 if moment == "save" else 0.02))


def kill_once(run, moment, victim, generator):
    """Kills rank 0, rank 1 or (2) the supervisor. Waits for new ranks, and returns whether a save was interrupted."""
    ranks = written_status(run)["pids"]
    supervisor = parent_of(ranks[0])
    await_moment(run, moment, generator)
    assert written_status(run)["pids"] == ranks, written_status(run)
    os.kill([*ranks, supervisor][victim], signal.SIGKILL)
    cut_a_save = moment != "start" and is_saving(run)

    if victim == len(ranks):
        wait_until(lambda: not processes_of(run) and run.status()["state"] == "interrupted")
        trainyard("resume", run.folder, "--detach")
    wait_until(lambda: written_status(run)["pids"] not in ([], ranks), pause=0.002)
    assert not processes_of(run) & set(ranks)
    return cut_a_save


def planned_kills(kills, counts, generator):
    """Uses each moment and target equally often. A kill may miss a save, so more follow until a tenth have hit one."""
    planned = [(MOMENTS[index % 3], index // 3 % 3) for index in range(kills)]
    generator.shuffle(planned)
    yield from planned
    for _ in range(kills):
        if counts["inside a save"] < kills // 10:
            yield "save", 0


def finish_soon(run):
    """The run has no step limit until now, since any number of steps may pass between two kills."""
    trainyard("pause", run.folder)
    steps = run.status()["step"] + 20
    trainyard("set", run.folder, f"train.max_steps={steps}")
    trainyard("continue", run.folder)
    run.wait_for("finished")
    return steps


def soak(folder, kills, seed, report=lambda _: None):
    """Returns the two finished runs, and the kills by kind."""
    generator = random.Random(seed)
    rows = [{"prompt": f"{a}+{b}?", "completion": str(a + b)} for a in range(10) for b in range(7)]
    (folder / "rows.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    recipe = write_recipe(folder / "soak.yaml", SETTINGS)
    run, undisturbed = Run(folder / "disturbed", SETTINGS), Run(folder / "undisturbed", SETTINGS)

    counts = Counter()
    trainyard("train", recipe, f"output={run.folder}", "--detach")
    try:
        for number, (moment, victim) in enumerate(planned_kills(kills, counts, generator), start=1):
            counts["inside a save"] += kill_once(run, moment, victim, generator)
            counts["the supervisor" if victim == 2 else "a rank"] += 1
            report(f"Kill {number} of {kills}, at step {written_status(run)['step']}: {dict(counts)}")
        steps = finish_soon(run)
        wait_until(lambda: not processes_of(run))
    finally:
        run.end_processes()
    trainyard("train", recipe, f"output={undisturbed.folder}", f"train.max_steps={steps}")
    return run, undisturbed, counts


def main():
    parser = argparse.ArgumentParser(prog="./dev soak", description=__doc__)
    parser.add_argument("--kills", type=int, default=200, help="default: %(default)s")
    parser.add_argument("--seed", type=int, default=0, help="default: %(default)s")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.environ["XDG_STATE_HOME"] = folder
        os.environ["TRAINYARD_DATA_CACHE"] = f"{folder}/data-cache"
        disturbed, undisturbed, kills = soak(Path(folder), arguments.kills, arguments.seed, print)
        assert_same_run(disturbed, undisturbed)
        assert kills["inside a save"] >= arguments.kills // 10, "too few kills fell inside a save"
        steps = len(disturbed.metrics())
    count = kills["a rank"] + kills["the supervisor"]
    print(f"After {count} kills, all {steps} steps and the last checkpoint equal the undisturbed run's.")


if __name__ == "__main__":
    main()
