"""Times a full fp32 fine-tune on the CPU in Trainyard and in the transformers Trainer, padded and padding-free."""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
from importlib.metadata import version
from pathlib import Path

HERE = Path(__file__).resolve().parent
TRAINYARD = HERE.parents[1] / "build" / "bin" / "trainyard"
OURS = "Trainyard"
CONTENDERS = {
    OURS: [TRAINYARD, "train"],
    "Trainer, padded": [sys.executable, HERE / "peer.py", "padded"],
    "Trainer, padding-free": [sys.executable, HERE / "peer.py", "padding-free"],
}
WARM_UP_STEPS = 1
# Wider than the parity tests' bound: the Trainer's fp32 gradient norm is inexact on tensors of a real model's size.
LOSS_TOLERANCE = 1e-3
# What the engine sets for itself with mallopt: freed memory is kept, not handed back and faulted in again.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}


def positive(text):
    if int(text) < 1:
        raise ValueError
    return int(text)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    cores = len(os.sched_getaffinity(0))
    shown = " (default: %(default)s)"
    parser.add_argument("--data", type=Path, required=True, help="rows to train on, such as GSM8K's train.jsonl")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a hub name or folder" + shown)
    parser.add_argument("--steps", type=positive, default=2, help="timed steps a round, after a warm-up step" + shown)
    parser.add_argument("--rounds", type=positive, default=3, help="each takes the next rows of the data" + shown)
    parser.add_argument("--batch-size", type=positive, default=8, help="samples a step" + shown)
    parser.add_argument("--cores", type=positive, default=cores, help="cores for every contender" + shown)
    arguments = parser.parse_args()
    if arguments.cores > cores:
        parser.error(f"--cores is {arguments.cores}, but only {cores} can be used")
    return arguments


def execute(*command):
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode != 0:
        sys.exit(f"{result.stderr}{' '.join(map(str, command))} ended with status {result.returncode}.")
    return result.stdout


def write_recipe(arguments, data, folder):
    model = Path(arguments.model)
    recipe = {
        "output": str(folder / "run"),
        "model": {"source": str(model.resolve()) if model.is_dir() else arguments.model, "dropout": 0},
        "data": {"train": str(data.resolve()), "shuffle": False},
        "train": {"epochs": 1, "batch_size": arguments.batch_size, "precision": "fp32", "clip_norm": 1.0},
        "optimizer": {"type": "adamw", "lr": 2e-5, "weight_decay": 0.0},
        "schedule": {"type": "constant", "warmup_steps": 0},
        "parallel": {"device": "cpu", "ranks": 1},
    }
    file = folder / "recipe.yaml"
    file.write_text(json.dumps(recipe))
    return file


def samples_by_round(arguments, folder):
    """Tokenised once, so that every contender reads the same ids and labels."""
    size = (WARM_UP_STEPS + arguments.steps) * arguments.batch_size
    needed = size * arguments.rounds
    recipe = write_recipe(arguments, arguments.data, folder)
    samples = execute(TRAINYARD, "preview", recipe, "--rows", str(needed), "--json").splitlines()
    if len(samples) < needed:
        sys.exit(f"{arguments.data} has {len(samples)} samples, and these steps and rounds need {needed}.")
    return [samples[first : first + size] for first in range(0, needed, size)]


def train(contender, arguments, samples):
    """The contender's training rows, from a process of its own."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "samples.jsonl").write_text("\n".join(samples) + "\n")
        execute(*CONTENDERS[contender], write_recipe(arguments, folder / "samples.jsonl", folder))
        rows = map(json.loads, (folder / "run" / "metrics.jsonl").read_text().splitlines())
        return [row for row in rows if row["split"] == "train"]


def loss_difference(results):
    """The largest over a round's steps. Ends the benchmark unless all contenders did the same work."""
    differences = []
    for contender, rows in results.items():
        for step, (row, ours) in enumerate(zip(rows, results[OURS], strict=True), start=1):
            differences.append(abs(row["loss"] - ours["loss"]))
            if row["tokens"] != ours["tokens"] or not differences[-1] <= LOSS_TOLERANCE:
                sys.exit(f"Step {step} differs, so speeds cannot be compared.\n{OURS}: {ours}\n{contender}: {row}")
    return max(differences)


def tokens_per_second(rows):
    timed = rows[WARM_UP_STEPS:]
    return sum(row["tokens"] for row in timed) / sum(row["seconds"] for row in timed)


def run_round(index, arguments, samples):
    # The order rotates, so that a machine that drifts favours nobody.
    names = list(CONTENDERS)
    first = index % len(names)
    results = {}
    for contender in names[first:] + names[:first]:
        results[contender] = train(contender, arguments, samples)
        print(f"Round {index + 1}: {contender}: {tokens_per_second(results[contender]):.0f} tokens/s", file=sys.stderr)
    print(f"Round {index + 1}: losses agree within {loss_difference(results):.1e}", file=sys.stderr)
    return results


def median_and_range(values, form):
    return f"{form.format(statistics.median(values))} ({form.format(min(values))} to {form.format(max(values))})"


def report(arguments, rounds):
    processor = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    print(f"{arguments.model}, every weight, fp32, {arguments.batch_size} samples a step from {arguments.data.name}.")
    print(f"Cores: {arguments.cores} of {processor[1] if processor else os.uname().machine}.", end=" ")
    print(f"torch {version('torch')}, transformers {version('transformers')}.")
    print(f"Rounds: {arguments.rounds}. Timed steps in each: {arguments.steps}.", end=" ")
    print(f"Losses agree within {max(map(loss_difference, rounds)):.1e}.\n")
    print(f"| | Useful tokens/s, median (range) | Peak memory | {OURS}'s speed over it |\n| --- | --- | --- | --- |")
    ours = [tokens_per_second(results[OURS]) for results in rounds]
    for contender in CONTENDERS:
        speeds = [tokens_per_second(results[contender]) for results in rounds]
        peak = max(results[contender][-1]["peak_bytes"] for results in rounds)
        ratios = [our_speed / speed for our_speed, speed in zip(ours, speeds, strict=True)]
        ratio = "" if contender == OURS else median_and_range(ratios, "{:.2f}x")
        print(f"| {contender} | {median_and_range(speeds, '{:.0f}')} | {peak / 2**30:.2f} GiB | {ratio} |")


def main():
    arguments = parse_arguments()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    with tempfile.TemporaryDirectory() as folder:
        threads = str(arguments.cores)
        os.environ.update(ALLOCATOR, OMP_NUM_THREADS=threads, MKL_NUM_THREADS=threads, XDG_STATE_HOME=folder)
        samples = samples_by_round(arguments, Path(folder))
        rounds = [run_round(index, arguments, lines) for index, lines in enumerate(samples)]
    report(arguments, rounds)


if __name__ == "__main__":
    main()
