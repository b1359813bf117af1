"""The benchmark of how long a save holds training up."""

import statistics
import time

import torch
from harness import WARM_UP_STEPS, median_and_range, ours, run_rounds, trainer


def copy_seconds(size):
    """A plain copy of so many bytes, into memory that has been used before."""
    source = torch.ones(size // 4)
    target = torch.ones_like(source)
    times = []
    for _ in range(5):
        start = time.perf_counter()
        target.copy_(source)
        times.append(time.perf_counter() - start)
    return statistics.median(times)


def save(arguments, folder):
    """how long a save holds training up, beside the Trainer's save and a plain copy"""
    every_step = ("checkpoint.every_steps=1", "checkpoint.keep=1")
    contenders = {
        "Trainyard": ours(*every_step),
        "Trainyard, in the foreground": ours(*every_step, "checkpoint.background=false"),
        "Trainer": trainer("padding-free", "--save"),
    }
    rounds = run_rounds(contenders, arguments, folder, 1e-3)
    size = rounds[0]["Trainyard"][0]["save_bytes"]
    copy = copy_seconds(size)

    print("| | Held up by a save, median (range) | Over a plain copy | By the first save |\n| --- | --- | --- | --- |")
    print(f"| A plain copy of {size / 1e9:.2f} GB | {copy:.3f} s | | |")
    for name in contenders:
        held = [row["held_seconds"] for results in rounds for row in results[name][WARM_UP_STEPS:]]
        first = statistics.median(results[name][0]["held_seconds"] for results in rounds)
        print(
            f"| {name} | {median_and_range(held, '{:.3f} s')} | {statistics.median(held) / copy:.1f}x | {first:.3f} s |"
        )
