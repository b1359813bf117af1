"""Benchmarks of DPO and GRPO against TRL, on GSM8K."""

import itertools
import json
import statistics
import sys

from harness import HERE, WARM_UP_STEPS, chosen_peers, cpu_name, json_lines, loss_difference, ours, rotated, train
from speed import LOSS_TOLERANCE_IN_16_BITS, NO_LEARNING, OVER_IT, print_speeds, write_adapter

GROUP_SIZE = 8
MAX_NEW_TOKENS = 128
# About half of any model's completions match, so nearly every completion has an advantage and none is left out.
COIN_TOSS = r"regex:^(?:[^e]*e[^e]*e)*[^e]*$"
DTYPES = {
    "fp32": [],
    "bf16 autocast": ["--autocast"],
    "bf16 weights": ["--bf16-weights"],
    "bf16 weights and autocast": ["--bf16-weights", "--autocast"],
}
BATCHES = {"padded": [], "by-sample": ["--by-sample"]}
RUNNERS = {"eager": [], "compiled": ["--compile"]}


def trl_settings(*choices):
    """Returns TRL with every combination of the choices, each of which maps a name to options."""
    contenders = {}
    for combination in itertools.product(*(choice.items() for choice in choices)):
        options = [option for _, some in combination for option in some]
        name = ", ".join(["TRL", *(name for name, _ in combination)])
        contenders[name] = lambda recipe, options=options: [sys.executable, HERE / "trl_peer.py", recipe, *options]
    return contenders


def turn(role, content):
    return [{"role": role, "content": content}]


def run_rounds(arguments, folder, rows, peers, settings):
    size = (WARM_UP_STEPS + arguments.steps) * arguments.batch_size
    if len(rows) < size * arguments.rounds:
        sys.exit(f"{arguments.data} has {len(rows)} rows, and these steps and rounds need {size * arguments.rounds}.")
    arguments.lr = NO_LEARNING
    lora = None if arguments.full else write_adapter(arguments, folder, target_modules="all-linear")
    contenders = {"Trainyard": ours("train.precision=auto"), **chosen_peers(peers, arguments)}
    rounds = []
    for index in range(arguments.rounds):
        lines = [json.dumps(row) for row in rows[index * size : (index + 1) * size]]
        results = dict.fromkeys(contenders)
        for name in rotated(contenders, index):
            results[name] = train(contenders[name], arguments, lines, lora, settings)
            seconds = [round(row["seconds"], 1) for row in results[name]]
            print(f"Round {index + 1}: {name}: steps of {seconds} s", file=sys.stderr)
        rounds.append(results)
    print(f"{arguments.model}, {'every weight' if arguments.full else 'LoRA of rank 16'},", end=" ")
    print(f"{arguments.batch_size} rows a step from {arguments.data.name}. Cores: {arguments.cores} of {cpu_name()}.")
    print(f"Rounds: {arguments.rounds}. Timed steps in each: {arguments.steps}.\n")
    return rounds


def dpo(arguments, folder):
    """DPO's first epoch, with the reference's passes, against each setting of TRL"""
    rows = [
        {
            "prompt": turn("user", row["question"]),
            "chosen": turn("assistant", row["answer"]),
            "rejected": turn("assistant", other["answer"]),
        }
        for row, other in itertools.pairwise(json_lines(arguments.data))
    ]
    references = {"reference in each step": [], "reference ahead": ["--precompute"]}
    rounds = run_rounds(arguments, folder, rows, trl_settings(BATCHES, DTYPES, references, RUNNERS), {"task": "dpo"})
    for results in rounds:
        loss_difference(results, LOSS_TOLERANCE_IN_16_BITS)
    print_speeds(rounds, OVER_IT)


def grpo(arguments, folder):
    """GRPO with 8 completions of up to 128 tokens for each prompt, against each setting of TRL"""
    rows = [{"prompt": turn("user", row["question"])} for row in json_lines(arguments.data)]
    decoders = {"generate": [], "static cache": ["--static-cache"], "continuous batching": ["--continuous"]}
    objective = {"rewards": [COIN_TOSS], "group_size": GROUP_SIZE, "max_new_tokens": MAX_NEW_TOKENS}
    peers = trl_settings(BATCHES, DTYPES, decoders, RUNNERS)
    rounds = run_rounds(arguments, folder, rows, peers, {"task": "grpo", "objective": objective})
    print_speeds(rounds, OVER_IT)
    print()
    for name in rounds[0]:
        timed = [row for results in rounds for row in results[name][WARM_UP_STEPS:]]
        length, tied = (statistics.mean(row[key] for row in timed) for key in ("completion_length", "tied_groups"))
        print(f"{name}: completions of {length:.0f} tokens, {tied:.0%} of the groups tied.")
