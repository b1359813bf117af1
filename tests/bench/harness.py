"""Helpers shared by the benchmarks: the recipe, the samples, timed rounds, and the formatting of results."""

import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from importlib.metadata import version
from pathlib import Path

HERE = Path(__file__).resolve().parent
TRAINYARD = HERE.parents[1] / "build" / "bin" / "trainyard"
WARM_UP_STEPS = 1
TIMEOUT_SECONDS = 3600


def ours(*overrides):
    """A contender is a function from a recipe file to the command that trains it."""
    return lambda recipe: [TRAINYARD, "train", recipe, *overrides]


def trainer(*options):
    return lambda recipe: [sys.executable, HERE / "peer.py", recipe, *options]


def under_torchrun(ranks, script, *options):
    launcher = [sys.executable, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    return lambda recipe: [*launcher, *loopback, HERE / script, recipe, *options]


def execute(*command):
    result = subprocess.run(command, capture_output=True, text=True, errors="replace", timeout=TIMEOUT_SECONDS)
    if result.returncode != 0:
        sys.exit(f"{result.stderr}{' '.join(map(str, command))} ended with status {result.returncode}.")
    return result.stdout


def write_recipe(arguments, data, folder, lora=None, settings=None):
    model = Path(arguments.model)
    recipe = {
        "output": str(folder / "run"),
        "model": {"source": str(model.resolve()) if model.is_dir() else arguments.model, "dropout": 0},
        "eval": {"verdict": False},
        "data": {"train": str(data.resolve()), "shuffle": False},
        "train": {"epochs": 1, "batch_size": arguments.batch_size, "precision": "fp32", "clip_norm": 1.0},
        "optimizer": {"type": "adamw", "lr": arguments.lr, "weight_decay": 0.0},
        "schedule": {"type": "constant", "warmup_steps": 0},
        "parallel": {"device": "cpu", "ranks": 1},
    }
    if lora:
        recipe["model"]["lora"] = lora
    file = folder / "recipe.yaml"
    file.write_text(json.dumps(recipe | (settings or {})))
    return file


def samples_by_round(arguments, folder):
    """Tokenizes once, so that every contender reads the same ids and labels."""
    size = (WARM_UP_STEPS + arguments.steps) * arguments.batch_size
    needed = size * arguments.rounds
    recipe = write_recipe(arguments, arguments.data, folder)
    task = "task=pretrain" if arguments.data.suffix == ".txt" else "task=sft"
    samples = execute(TRAINYARD, "preview", recipe, task, "--rows", str(needed), "--json").splitlines()
    if len(samples) < needed:
        sys.exit(f"{arguments.data} has {len(samples)} samples, and these steps and rounds need {needed}.")
    return [samples[first : first + size] for first in range(0, needed, size)]


def json_lines(file):
    return [json.loads(line) for line in file.read_text().splitlines()] if file.exists() else []


def train(contender, arguments, samples, lora, settings=None):
    """Runs the contender in its own process, and returns its training metrics."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "samples.jsonl").write_text("\n".join(samples) + "\n")
        launched = time.time()
        execute(*contender(write_recipe(arguments, folder / "samples.jsonl", folder, lora, settings)))
        rows = [row for row in json_lines(folder / "run" / "metrics.jsonl") if row["split"] == "train"]
        for event in json_lines(folder / "run" / "events.jsonl"):
            if event["event"] == "saved":
                rows[event["step"] - 1]["held_seconds"] = event["held_seconds"]
            if event["event"] == "started":
                rows[0]["start_seconds"] = event["time"] - launched
            if event["event"] == "time":
                rows[0]["time"] = event
        rows[0]["save_bytes"] = max((file.stat().st_size for file in folder.rglob("rank_0.safetensors")), default=0)
        return rows


def loss_difference(results, tolerance):
    """Returns the max loss difference from the first contender. Exits unless all did the same work."""
    first, expected_rows = next(iter(results.items()))
    differences = []
    for name, rows in results.items():
        for step, (row, expected) in enumerate(zip(rows, expected_rows, strict=True), start=1):
            differences.append(abs(row["loss"] - expected["loss"]))
            if row["tokens"] != expected["tokens"] or row.get("skipped") or not differences[-1] <= tolerance:
                sys.exit(f"Step {step} differs, so speeds cannot be compared.\n{first}: {expected}\n{name}: {row}")
    return max(differences)


def tokens_per_second(rows):
    timed = rows[WARM_UP_STEPS:]
    return sum(row["tokens"] for row in timed) / sum(row["seconds"] for row in timed)


def cpu_name():
    found = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    held = ", held to AVX2" if os.environ.get("ATEN_CPU_CAPABILITY") == "avx2" else ""
    return (found[1] if found else os.uname().machine) + held


def rotated(contenders, round_index):
    """Returns the names in a round's order, which changes so that drift in the machine's speed favours no contender."""
    names = list(contenders)
    first = round_index % len(names)
    return names[first:] + names[:first]


def chosen_peers(peers, arguments):
    return {name: peer for name, peer in peers.items() if re.search(arguments.peers, name)}


def run_rounds(contenders, arguments, folder, loss_tolerance, lora=None):
    """Prints the report's heading, and returns each round's metrics by contender."""
    rounds, differences = [], []
    for index, samples in enumerate(samples_by_round(arguments, folder)):
        results = dict.fromkeys(contenders)
        for name in rotated(contenders, index):
            results[name] = train(contenders[name], arguments, samples, lora)
            print(f"Round {index + 1}: {name}: {tokens_per_second(results[name]):.0f} tokens/s", file=sys.stderr)
        differences.append(loss_difference(results, loss_tolerance))
        rounds.append(results)

    trained = f"LoRA of rank {lora['rank']}" if lora else "every weight"
    print(f"{arguments.model}, {trained}, {arguments.batch_size} samples a step from {arguments.data.name}.")
    print(f"Cores: {arguments.cores} of {cpu_name()}.", end=" ")
    print(f"torch {version('torch')}, transformers {version('transformers')}.")
    print(f"Rounds: {arguments.rounds}. Timed steps in each: {arguments.steps}.", end=" ")
    print(f"Losses agree within {max(differences):.1e}.\n")
    return rounds


def median_and_range(values, form):
    return f"{form.format(statistics.median(values))} ({form.format(min(values))} to {form.format(max(values))})"
