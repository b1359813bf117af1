"""Benchmarks AlexNet on Fashion-MNIST against the same network in PyTorch."""

import json
import shutil
import sys
import time

import torch
from harness import HERE, TRAINYARD, cpu_name, execute, json_lines, loss_difference, median_and_range
from safetensors.torch import load_file

sys.path.append(str(HERE.parent / "support"))
import alexnet

BATCH, WARM_UP, STEPS, RATE = 256, 2, 20, 1e-5


def train_ours(folder, *overrides):
    shutil.rmtree(folder / "run", ignore_errors=True)
    execute(TRAINYARD, "train", folder / "recipe.yaml", *overrides)
    rows = json_lines(folder / "run" / "metrics.jsonl")
    # Trainyard's step time excludes waiting for data, while the peer's includes it.
    (use,) = (event for event in json_lines(folder / "run" / "events.jsonl") if event["event"] == "time")
    return [{**row, "seconds": row["seconds"] + use["seconds"]["data"] / len(rows)} for row in rows]


def first_weights(folder):
    train_ours(folder, "optimizer.lr=1e-30", "train.max_steps=1")
    pieces = load_file(next(folder.rglob("rank_0.safetensors")))
    return {
        name: pieces[f"weight:{name}:0"].view_as(like).clone() for name, like in alexnet.make_net().named_parameters()
    }


def train_peer(weights, images, labels, layout):
    net = alexnet.make_net()
    net.load_state_dict(weights)
    net.to(memory_format=layout)
    optimizer = torch.optim.AdamW(net.parameters(), lr=RATE, weight_decay=0, fused=True)
    rows = []
    for x, y in zip(images.split(BATCH), labels.split(BATCH), strict=True):
        start = time.perf_counter()
        loss = torch.nn.functional.cross_entropy(net(alexnet.scaled(x).contiguous(memory_format=layout)), y.long())
        loss.backward()
        torch.nn.utils.clip_grad_norm_(net.parameters(), 1.0)
        optimizer.step()
        optimizer.zero_grad()
        rows.append({"loss": loss.item(), "tokens": len(x), "seconds": time.perf_counter() - start})
    return rows


def images(arguments, folder):
    """AlexNet on Debian's Fashion-MNIST, compared with PyTorch"""
    data = alexnet.read_fashion("train", (WARM_UP + STEPS) * BATCH)
    recipe = {
        "task": "image",
        "output": str(folder / "run"),
        "model": {"source": "preset:alexnet"},
        "data": {"train": str(alexnet.write_idx(folder / "train", *data)), "shuffle": False},
        "train": {"epochs": 1, "batch_size": BATCH, "precision": "fp32"},
        "optimizer": {"lr": RATE},
        "schedule": {"type": "constant", "warmup_steps": 0},
        "parallel": {"device": "cpu", "ranks": 1},
    }
    (folder / "recipe.yaml").write_text(json.dumps(recipe))
    weights = first_weights(folder)
    contenders = {
        "Trainyard": lambda: [{**row, "tokens": row["samples"]} for row in train_ours(folder)],
        "PyTorch": lambda: train_peer(weights, *data, torch.contiguous_format),
        "PyTorch, channels last": lambda: train_peer(weights, *data, torch.channels_last),
    }
    names, speeds, difference = list(contenders), {name: [] for name in contenders}, 0
    for index in range(arguments.rounds):
        results = dict.fromkeys(names)
        for name in names[index % len(names) :] + names[: index % len(names)]:
            results[name] = contenders[name]()
            speeds[name].append(STEPS * BATCH / sum(row["seconds"] for row in results[name][WARM_UP:]))
        difference = max(difference, loss_difference(results, 1e-3))

    print(f"Cores: {arguments.cores} of {cpu_name()}. Rounds: {arguments.rounds}, of {STEPS} steps of {BATCH}.")
    print(f"Losses agree within {difference:.1e}.\n")
    print("| | Images/s, median (range) | Trainyard's speed over it |\n| --- | --- | --- |")
    for name, values in speeds.items():
        ratios = [own / other for own, other in zip(speeds["Trainyard"], values, strict=True)]
        print(f"| {name} | {median_and_range(values, '{:,.0f}')} | {median_and_range(ratios, '{:.2f}x')} |")
