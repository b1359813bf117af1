"""Benchmarks of training speed."""

from harness import median_and_range, ours, run_rounds, tokens_per_second, trainer


def print_speeds(rounds, ratio_title):
    """The ratio is the first contender's speed over each other's."""
    print(f"| | Useful tokens/s, median (range) | Peak memory | {ratio_title} |\n| --- | --- | --- | --- |")
    first = next(iter(rounds[0]))
    for name in rounds[0]:
        speeds = [tokens_per_second(results[name]) for results in rounds]
        peak = max(results[name][-1]["peak_bytes"] for results in rounds)
        ratios = [tokens_per_second(results[first]) / tokens_per_second(results[name]) for results in rounds]
        ratio = "" if name == first else median_and_range(ratios, "{:.2f}x")
        print(f"| {name} | {median_and_range(speeds, '{:.0f}')} | {peak / 2**30:.2f} GiB | {ratio} |")


def fine_tune(arguments, folder):
    """fp32, beside the transformers Trainer, padded and padding-free"""
    peers = {f"Trainer, {batching}": trainer(batching) for batching in ("padded", "padding-free")}
    # Wider than the parity tests' bound: the Trainer's fp32 gradient norm is inexact on tensors of a real model's size.
    print_speeds(run_rounds({"Trainyard": ours(), **peers}, arguments, folder, 1e-3), "Trainyard's speed over it")


def precision(arguments, folder):
    """bf16 and fp16 beside fp32"""
    # The first updates are too small to show in 16-bit weights, so the losses stay comparable only at a rate of 0.
    # A skipped step would do less work, so the loss scale is one that does not overflow.
    settings = ("optimizer.lr=0", "train.loss_scale.initial=128")
    contenders = {name: ours(f"train.precision={name}", *settings) for name in ("fp32", "bf16", "fp16")}
    print_speeds(run_rounds(contenders, arguments, folder, 5e-2), "Its time over fp32's")
