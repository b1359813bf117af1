"""Benchmarks how long a checkpoint save blocks training."""

import statistics
import time

import torch
from harness import WARM_UP_STEPS, median_and_range, ours, run_rounds, trainer


def copy_seconds(size):
    """Times a plain copy of this many bytes into memory that is already paged in."""
    source = torch.ones(size // 4)
    target = torch.ones_like(source)
    times = []
    for _ in range(5):
        start = time.perf_counter()
        target.copy_(source)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def save(arguments, folder):
    """how long a checkpoint save blocks training, compared with the Trainer's save and a plain copy"""
    every_step = ("checkpoint.every_steps=1", "checkpoint.keep=1")
    savers = {
        "Trainyard": ours(*every_step),
        "Trainyard, in the foreground": ours(*every_step, "checkpoint.background=false"),
        "Trainer": trainer("padding-free", "--save"),
    }
    unsaved = "Trainyard, without saves"
    rounds = run_rounds({**savers, unsaved: ours()}, arguments, folder, 1e-3)
    size = rounds[0]["Trainyard"][0]["save_bytes"]
    copy = copy_seconds(size)

    def timed(name):
        return [row for results in rounds for row in results[name][WARM_UP_STEPS:]]

    def mean_step(name):
        """Includes the slowdown from the writer thread."""
        return statistics.mean(row["seconds"] for row in timed(name))

    print("| | Held up by a save, median (range) | Over the copy | By the first save | A step, mean |")
    print("| --- | --- | --- | --- | --- |")
    print(f"| A plain copy of {size / 1e9:.2f} GB | {copy:.3f} s | | | |")
    for name in savers:
        held = [row["held_seconds"] for row in timed(name)]
        first = statistics.median(results[name][0]["held_seconds"] for results in rounds)
        figures = (median_and_range(held, "{:.3f} s"), f"{statistics.median(held) / copy:.1f}x", f"{first:.3f} s")
        print(f"| {name} | {' | '.join(figures)} | {mean_step(name):.2f} s |")
    print(f"| {unsaved} | | | | {mean_step(unsaved):.2f} s |")
