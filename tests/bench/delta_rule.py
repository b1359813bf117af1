"""Measures how a delta-rule layer's time and memory grow with the length of a sample."""

import json
import random
import shutil
import statistics
import sys

from harness import HERE, TRAINYARD, WARM_UP_STEPS, cpu_name, execute, json_lines

sys.path.append(str(HERE.parent / "support"))

LENGTHS = (1024, 2048, 4096, 8192, 16384, 32768)
MAX_GROWTH = 1.25


def measure(folder, length, steps):
    """Returns the median seconds of a step, and the measured and planned peak bytes of tensors."""
    draw = random.Random(0)
    lines = (json.dumps({"input_ids": draw.choices(range(3, 250), k=length)}) for _ in range(WARM_UP_STEPS + steps))
    (folder / "rows.jsonl").write_text("\n".join(lines))
    recipe = {
        "output": "run",
        "model": {"source": "model"},
        "eval": {"verdict": False},
        "data": {"train": "rows.jsonl", "max_length": length},
        "train": {"epochs": 1, "batch_size": 1, "precision": "fp32", "recompute": False},
        "parallel": {"device": "cpu", "ranks": 1},
    }
    (folder / "recipe.yaml").write_text(json.dumps(recipe))
    shutil.rmtree(folder / "run", ignore_errors=True)
    execute(TRAINYARD, "train", folder / "recipe.yaml")
    rows = [row for row in json_lines(folder / "run" / "metrics.jsonl") if row["split"] == "train"]
    (event,) = (event for event in json_lines(folder / "run" / "events.jsonl") if event["event"] == "memory")
    (rank,) = event["ranks"]
    seconds = statistics.median(row["seconds"] for row in rows[WARM_UP_STEPS:])
    return seconds, rank["peak_tensor_bytes"], rank["estimated_tensor_bytes"]


def delta_rule(arguments, folder):
    """time and memory per token of Qwen3.5's linear attention, from 1k to 32k tokens"""
    from delta_rule_models import write_linear_model  # Imported late: it takes seconds.

    # Heads of the real size in a narrow model, so that the delta rule is most of a step.
    write_linear_model(folder / "model", layers=2, key_heads=4, value_heads=8, head_dim=128)
    print(f"Two delta-rule layers of 8 heads, one sample a step. Cores: {arguments.cores} of {cpu_name()}.\n")
    print("| Tokens | µs per token | Peak tensors, KB per token | Planned, KB per token |\n" + "| --- " * 4 + "|")
    per_token = []
    for length in LENGTHS:
        seconds, peak, planned = (value / length for value in measure(folder, length, arguments.steps))
        print(f"| {length:,} | {seconds * 1e6:.0f} | {peak / 1e3:.1f} | {planned / 1e3:.1f} |", flush=True)
        per_token.append((seconds, peak))
    if any(longest > MAX_GROWTH * shortest for shortest, longest in zip(per_token[0], per_token[-1], strict=True)):
        sys.exit(f"The cost per token grew more than {MAX_GROWTH} times.")
