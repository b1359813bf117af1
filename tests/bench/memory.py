"""Checks that resident memory (RSS) stays flat and close to the plan over steps of mixed lengths."""

import json
import os
import sys

from growth import PEAK_OF
from harness import TRAINYARD, cpu_name, execute, json_lines, tokens_per_second, write_recipe

STEPS, SETTLED_STEP = 300, 30
MAX_GROWTH, MAX_ERROR = 0.05, 0.15


def memory(arguments, folder):
    """resident memory over 300 steps with LoRA"""
    # The allocator settings are for the peers. Users do not set them.
    for name in ("MALLOC_MMAP_MAX_", "MALLOC_TRIM_THRESHOLD_"):
        os.environ.pop(name, None)
    recipe = write_recipe(arguments, arguments.data, folder, lora={"rank": 16})
    settings = [f"train.max_steps={STEPS}", "train.epochs=100", "data.shuffle=true"]
    planned = json.loads(execute(TRAINYARD, "check", recipe, *settings, "--json"))["peak_bytes_per_rank"]
    from_outside = 1024 * int(execute(sys.executable, "-c", PEAK_OF, TRAINYARD, "train", recipe, *settings))
    rows = [row for row in json_lines(folder / "run" / "metrics.jsonl") if row["split"] == "train"]
    (event,) = (event for event in json_lines(folder / "run" / "events.jsonl") if event["event"] == "memory")
    (rank,) = event["ranks"]

    tokens = [row["tokens"] for row in rows]
    print(f"{arguments.model}, LoRA of rank 16, {len(rows)} steps of {min(tokens)} to {max(tokens)} tokens.")
    print(f"Cores: {arguments.cores} of {cpu_name()}. {tokens_per_second(rows):.0f} tokens/s.\n")
    figures = {"The plan": planned}
    figures |= {f"Step {step}": rows[step - 1]["peak_bytes"] for step in (1, SETTLED_STEP, 100, STEPS)}
    figures |= {"After the last save": rank["peak_bytes"], "As the system counted": from_outside}
    figures |= {"Tensors, planned": rank["estimated_tensor_bytes"], "Tensors, measured": rank["peak_tensor_bytes"]}
    print("| Peak | MB |\n| --- | --- |")
    for name, size in figures.items():
        print(f"| {name} | {size / 1e6:,.0f} |")
    growth = rank["peak_bytes"] / rows[SETTLED_STEP - 1]["peak_bytes"] - 1
    error = rank["peak_bytes"] / planned - 1
    print(f"\nIt grew {growth:.1%} after step {SETTLED_STEP}, and ended {error:+.1%} from the plan.")
    if growth >= MAX_GROWTH or abs(error) > MAX_ERROR:
        sys.exit(f"The bounds are {MAX_GROWTH:.0%} and {MAX_ERROR:.0%}.")
