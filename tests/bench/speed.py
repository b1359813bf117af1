"""Benchmarks of training speed."""

import itertools
import json
import math
import statistics

from harness import (
    TRAINYARD,
    WARM_UP_STEPS,
    chosen_peers,
    execute,
    median_and_range,
    ours,
    run_rounds,
    tokens_per_second,
    trainer,
    under_torchrun,
    write_recipe,
)
from matmul import best_flops_per_second

# Wider than the parity tests' bound: the Trainer's fp32 gradient norm is inexact on tensors of a real model's size.
LOSS_TOLERANCE = 1e-3
LOSS_TOLERANCE_IN_16_BITS = 5e-2
# The first updates are too small to show in 16-bit weights, so precisions have equal losses only without learning.
NO_LEARNING = 1e-12
OVER_IT = "Trainyard's speed over it"


def print_speeds(rounds, ratio_title):
    """The ratio column is the first contender's speed divided by that row's."""
    print(f"| | Useful tokens/s, median (range) | Peak memory | To the first step | {ratio_title} |")
    print("| --- | --- | --- | --- | --- |")
    first = next(iter(rounds[0]))
    for name in rounds[0]:
        speeds = [tokens_per_second(results[name]) for results in rounds]
        peak = max(results[name][-1]["peak_bytes"] for results in rounds)
        starts = [rows[0]["start_seconds"] for results in rounds if "start_seconds" in (rows := results[name])[0]]
        start = f"{statistics.median(starts):.1f} s" if starts else ""
        ratios = [tokens_per_second(results[first]) / tokens_per_second(results[name]) for results in rounds]
        ratio = "" if name == first else median_and_range(ratios, "{:.2f}x")
        print(f"| {name} | {median_and_range(speeds, '{:.0f}')} | {peak / 2**30:.2f} GiB | {start} | {ratio} |")


def print_time_use(rounds, precision):
    runs = [results["Trainyard"] for results in rounds]
    uses = [rows[0]["time"] for rows in runs]
    rates = {**best_flops_per_second(precision), "Trainyard's gemm": max(use["matrix_rate"] for use in uses)}
    best = max(rates.values())
    print(
        f"\nBest {precision} matmuls, GFLOP/s:", ", ".join(f"{name} {rate / 1e9:.0f}" for name, rate in rates.items())
    )
    shares = [
        100 * use["operations"] / sum(row["tokens"] for row in rows) * tokens_per_second(rows) / best
        for use, rows in zip(uses, runs, strict=True)
    ]
    phases = {name: sum(use["seconds"][name] for use in uses) for name in ("forward", "loss", "backward", "optimizer")}
    total = sum(row["seconds"] for rows in runs for row in rows)
    print(f"Trainyard's steps reach {median_and_range(shares, '{:.0f}%')} of {best / 1e9:.0f} GFLOP/s:", end=" ")
    print(", ".join(f"{name} {seconds / total:.0%}" for name, seconds in phases.items()) + ".")


def trainer_settings(arguments, precision, lora, packs, variants):
    """Returns the Trainer in every way of batching, in every precision that the CPU multiplies, eager and compiled."""
    # Plain text is cut into equal lengths, so there is no padding to save, and a full batch may not fit.
    modes = ("by-sample",) if arguments.data.suffix == ".txt" else ("padded", "padding-free", "by-sample")
    modes = [mode for mode in modes if packs or mode != "padding-free"]
    dtypes = {"fp32": []}
    if precision == "bf16":
        dtypes |= {"bf16 autocast": ["--autocast"], "bf16 weights": ["--bf16-weights"]}
    if precision == "bf16" and lora:
        # peft keeps its own weights in fp32, so autocast still matters.
        dtypes["bf16 weights and autocast"] = ["--bf16-weights", "--autocast"]
    runners = {"eager": [], "compiled": ["--compile"]}
    return {
        f"Trainer, {mode}, {dtype}, {runner}{variant}": trainer(
            mode, *dtypes[dtype], *runners[runner], *variants[variant]
        )
        for mode, dtype, runner, variant in itertools.product(modes, dtypes, runners, variants)
    }


def beside_the_trainer(arguments, folder, lora=None, *, packs=True, variants=None):
    """`packs` says whether transformers can pack this model's samples. `variants` are further options of the peer."""
    default = "train.precision=auto"
    check = [TRAINYARD, "check", write_recipe(arguments, arguments.data, folder), default, "--json"]
    precision = json.loads(execute(*check))["precision"]
    peers = chosen_peers(trainer_settings(arguments, precision, lora, packs, variants or {"": []}), arguments)
    tolerance = LOSS_TOLERANCE
    if precision != "fp32":
        tolerance, arguments.lr = LOSS_TOLERANCE_IN_16_BITS, NO_LEARNING
    rounds = run_rounds({"Trainyard": ours(default), **peers}, arguments, folder, tolerance, lora)
    print_speeds(rounds, OVER_IT)
    print_time_use(rounds, precision)


def fine_tune(arguments, folder):
    """full fine-tuning in the default precision, against each setting of the transformers Trainer"""
    beside_the_trainer(arguments, folder)


def write_adapter(arguments, folder, **targets):
    """Returns the LoRA settings with which every contender starts from the same adapter."""
    import torch  # Imported late: these take seconds.
    from peer import load_model
    from peft import LoraConfig, get_peft_model

    torch.manual_seed(0)
    config = LoraConfig(r=16, lora_alpha=32, task_type="CAUSAL_LM", **targets)
    get_peft_model(load_model(arguments.model, torch.bfloat16), config).save_pretrained(folder / "adapter")
    return {"rank": 16, "alpha": 32, "adapter": str(folder / "adapter")}


def lora(arguments, folder):
    """the same with LoRA on every linear layer, against peft"""
    beside_the_trainer(arguments, folder, write_adapter(arguments, folder, target_modules="all-linear"))


def sharded(arguments, folder):
    """two ranks on Gloo: ZeRO 2 against PyTorch's DDP, ZeRO 3 against FSDP2, and both against DeepSpeed"""
    for zero, peer in ((2, "DDP"), (3, "FSDP2")):
        threads = ["env", f"OMP_NUM_THREADS={max(1, arguments.cores // 2)}"]
        own = ours("parallel.ranks=2", f"parallel.zero={zero}")
        contenders = {
            f"Trainyard, ZeRO {zero}": lambda recipe, own=own, threads=threads: [*threads, *own(recipe)],
            peer: under_torchrun(2, "sharded_peer.py", peer.lower()),
            f"DeepSpeed, ZeRO {zero}": under_torchrun(2, "sharded_peer.py", f"zero{zero}"),
        }
        # The other peers would reduce or gather once per sample.
        if peer == "DDP":
            contenders["DDP, by sample, compiled"] = under_torchrun(2, "sharded_peer.py", "ddp", "--by-sample")
        print_speeds(run_rounds(contenders, arguments, folder, LOSS_TOLERANCE), OVER_IT)
        print(flush=True)


def precision(arguments, folder):
    """bf16 and fp16 against fp32"""
    settings = (f"optimizer.lr={NO_LEARNING}", "train.loss_scale.initial=128")
    contenders = {name: ours(f"train.precision={name}", *settings) for name in ("fp32", "bf16", "fp16")}
    print_speeds(run_rounds(contenders, arguments, folder, LOSS_TOLERANCE_IN_16_BITS), "Its time over fp32's")


def loss_curve(arguments, folder):
    """bf16's loss against fp32's on the same steps; give it --steps 199 --rounds 1"""
    contenders = {name: ours(f"train.precision={name}") for name in ("fp32", "bf16")}
    rounds = run_rounds(contenders, arguments, folder, math.inf)
    print_speeds(rounds, "Its time over fp32's")
    print("\n| Steps | Mean loss in fp32 | In bf16 | Largest difference in a step |\n| --- | --- | --- | --- |")
    losses = [[row["loss"] for row in rows] for rows in rounds[0].values()]
    size = math.ceil((WARM_UP_STEPS + arguments.steps) / 8)
    for first in range(0, len(losses[0]), size):
        wide, narrow = (part[first : first + size] for part in losses)
        largest = max(abs(a - b) for a, b in zip(wide, narrow, strict=True))
        means = f"{statistics.mean(wide):.4f} | {statistics.mean(narrow):.4f}"
        print(f"| {first + 1} to {first + len(wide)} | {means} | {largest:.4f} |")
