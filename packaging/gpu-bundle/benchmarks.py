"""Benchmarks real model shapes on one GPU: memory against the plan, and speed against compiled transformers."""

import json
import random
import shutil
import signal
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import accumulate
from pathlib import Path

from machine import BUNDLE, FailedError, Programs, Row, SkippedError, json_lines, require_fast_kernels

LORA = ("model.lora.rank=16", "model.lora.alpha=32")
QLORA = (*LORA, "model.quantize=nf4")
# Token ids below this are valid in all the models.
VOCABULARY = {"tiny": 256, "llama2": 32000, "qwen": 151936, "gemma": 262144}
PEER_CANNOT_RUN = 3


@dataclass(frozen=True)
class Speed:
    """A speed benchmark. `published` is for one H100 in bf16, with this batch size and sequence length."""

    preset: str
    batch_size: int
    length: int
    steps: int
    published: str
    settings: tuple[str, ...] = ()


SPEEDS = [
    Speed("qwen2.5-0.5b", 512, 1024, 2, "149k (llmq)"),
    Speed("qwen3-0.6b", 8, 2048, 10, "53.9k (Surogate)", LORA),
    Speed("qwen3-8b", 8, 2048, 5, "10.2k (Surogate)", LORA),
    # With fp32 master weights and gradients, the state exceeds 80 GB, so part of it is offloaded to the CPU.
    Speed("qwen2.5-7b", 256, 1024, 2, "14k (llmq)", ("optimizer.moments=bf16", "parallel.placement=const")),
]
# On simulated GPUs that compute values, these would take days.
TINY_SPEEDS = [Speed("tiny-heads-64", 4, 128, 2, "none"), Speed("tiny-heads-64", 4, 128, 2, "none", LORA)]


def write_rows(folder: Path, preset: str, lengths: Sequence[int]) -> None:
    """Token ids follow Zipf's law, so that the loss can decrease."""
    size = next(size for family, size in VOCABULARY.items() if preset.startswith(family))
    generator, weights = random.Random(0), list(accumulate(1 / rank for rank in range(1, size + 1)))
    with (folder / "rows.jsonl").open("w") as rows:
        for length in lengths:
            print(json.dumps({"input_ids": generator.choices(range(size), cum_weights=weights, k=length)}), file=rows)


def write_recipe(folder: Path, source: str, batch_size: int, length: int) -> Path:
    recipe = {
        "output": "run",
        "model": {"source": source},
        "eval": {"verdict": False},
        "data": {"train": "rows.jsonl", "shuffle": False, "max_length": length},
        "train": {"batch_size": batch_size, "epochs": 1, "max_restarts": 0},
        "optimizer": {"lr": 1e-4},
        "schedule": {"type": "constant", "warmup_steps": 0},
        "parallel": {"device": "cuda", "ranks": 1},
    }
    (folder / "recipe.yaml").write_text(json.dumps(recipe))
    return folder / "recipe.yaml"


def spread(values: Sequence[float], form: str) -> str:
    return f"{statistics.median(values):{form}} ({min(values):{form}} to {max(values):{form}})"


def token_rates(rows: Sequence[Row]) -> list[float]:
    """The first step warms up."""
    return [row["tokens"] / row["seconds"] for row in rows[1:]]


class Benchmarks:
    def __init__(self, programs: Programs, rounds: int) -> None:
        self.programs = programs
        self.rounds = rounds
        self.host = programs.host
        self.is_tiny = self.host.is_simulated and self.host.holds_values

    def of_memory(self) -> Iterator[tuple[str, Callable[[], str]]]:
        if self.is_tiny:
            return
        generator = random.Random(0)
        ragged = [min(4000, 20 + int(generator.lognormvariate(5.3, 1))) for _ in range(32 * 16)]
        yield "qwen2.5-0.5b full, ragged rows", partial(self.hold_to_plan, "qwen2.5-0.5b", ragged, 16)
        yield "qwen3-0.6b LoRA, 32,768 tokens", partial(self.hold_to_plan, "qwen3-0.6b", [32768] * 5, 1, *LORA)
        yield "llama2-7b QLoRA, ragged rows", partial(self.hold_to_plan, "llama2-7b", ragged[:256], 8, *QLORA)
        yield "qwen3.5-0.8b LoRA, 32,768 tokens", partial(self.hold_to_plan, "qwen3.5-0.8b", [32768] * 5, 1, *LORA)
        yield "gemma4-e2b LoRA, ragged rows", partial(self.hold_to_plan, "gemma4-e2b", ragged[:256], 8, *LORA)
        yield "qwen3-30b-a3b QLoRA, ragged rows", partial(self.hold_to_plan, "qwen3-30b-a3b", ragged[:256], 8, *QLORA)

    def of_speed(self) -> Iterator[tuple[str, Callable[[], str]]]:
        for speed in TINY_SPEEDS if self.is_tiny else SPEEDS:
            yield f"{speed.preset} {'LoRA' if speed.settings == LORA else 'full'}", partial(self.race, speed)

    def plan(self, recipe: Path, settings: Sequence[str]) -> Row:
        plan: Row = json.loads(self.programs.run("check", recipe, *settings, "--json", "--plan-only"))
        if not plan["fits"]:
            raise SkippedError(plan["misfit"])
        return plan

    def train(self, recipe: Path, settings: Sequence[str], steps: int) -> list[Row]:
        """Ends the run after the given number of steps, before it can write a checkpoint."""
        run = recipe.with_name("run")
        shutil.rmtree(run, ignore_errors=True)
        with self.programs.start("train", recipe, *settings) as process:
            while process.poll() is None and len(json_lines(run / "metrics.jsonl")) < steps:
                time.sleep(0.1)
            for _ in range(2):
                process.send_signal(signal.SIGINT)
                time.sleep(0.3)
            errors = process.communicate()[1]
        if "A checkpoint takes" in errors:
            raise SkippedError(errors + " TMPDIR names another disk.")
        rows = json_lines(run / "metrics.jsonl")[:steps]
        if len(rows) < steps:
            raise FailedError(errors)
        require_fast_kernels(run)
        return rows

    def hold_to_plan(self, preset: str, lengths: list[int], batch_size: int, *settings: str) -> str:
        folder = self.programs.new_folder()
        # The last two steps never run. They repeat the first step's rows, so that they do not affect the plan.
        steps = len(lengths) // batch_size - 2
        write_rows(folder, preset, lengths[: steps * batch_size] + 2 * lengths[:batch_size])
        recipe = write_recipe(folder, f"preset:{preset}", batch_size, max(lengths))
        planned = self.plan(recipe, settings)["peak_bytes_per_rank"]
        peak = self.train(recipe, settings, steps)[-1]["peak_bytes"]
        shutil.rmtree(folder)
        result = f"planned {planned / 1e9:.2f} GB, and {steps} steps peaked at {peak / 1e9:.2f} GB"
        if abs(planned / peak - 1) > 0.1:
            raise FailedError(result)
        return result

    def ask_peer(self, folder: Path, *arguments: object) -> str:
        command = [sys.executable, str(BUNDLE / "gpu_peer.py"), str(folder), *map(str, arguments)]
        result = subprocess.run(command, capture_output=True, text=True)
        # Report Trainyard's results even if the peer fails.
        if result.returncode != 0:
            raise SkippedError(result.stdout if result.returncode == PEER_CANNOT_RUN else result.stderr[-500:])
        return result.stdout

    def race(self, speed: Speed) -> str:
        folder = self.programs.new_folder()
        try:
            # Add two steps that never run, so that the epoch does not end and save a checkpoint.
            write_rows(folder, speed.preset, [speed.length] * (speed.steps + 3) * speed.batch_size)
            recipe = write_recipe(folder, f"preset:{speed.preset}", speed.batch_size, speed.length)
            estimate = self.plan(recipe, speed.settings)["estimated_step_seconds"]
            ours, theirs, remark = self.take_turns(speed, recipe)
        finally:
            shutil.rmtree(folder)
        if self.host.is_simulated:
            return f"ran, and is not timed on simulated GPUs; {remark}"
        own_rates, peer_rates = ([rate for rows in side for rate in token_rates(rows)] for side in (ours, theirs))
        parts = [f"{spread(own_rates, ',.0f')} tokens/s in {ours[0][-1]['peak_bytes'] / 1e9:.1f} GB"]
        if theirs:
            parts.append(f"transformers {spread(peer_rates, ',.0f')} in {theirs[0][-1]['peak_bytes'] / 1e9:.1f} GB")
            parts.append(f"ratio {spread([a / b for a, b in zip(own_rates, peer_rates, strict=True)], '.2f')}")
        parts.append(f"estimated {speed.batch_size * speed.length / estimate:,.0f}")
        return "; ".join([*parts, f"published for an H100: {speed.published}", remark])

    def take_turns(self, speed: Speed, recipe: Path) -> tuple[list[list[Row]], list[list[Row]], str]:
        """Returns each side's steps by round, and a note on the peer. Both start from the peer's initial weights."""
        folder, steps = recipe.parent, speed.steps + 1
        ours: list[list[Row]] = []
        theirs: list[list[Row]] = []
        try:
            if not self.host.holds_values:
                raise SkippedError("it needs values")
            self.ask_peer(folder, "--write", speed.preset)
            write_recipe(folder, "./model", speed.batch_size, speed.length)
            options = ["--batch-size", speed.batch_size, "--steps", steps, *["--lora"] * (speed.settings == LORA)]
            options += ["--compiler", "aot_eager" if self.host.is_simulated else "inductor"]
            for _ in range(self.rounds):
                ours.append(self.train(recipe, speed.settings, steps))
                report = json.loads(self.ask_peer(folder, *options))
                theirs.append(report["rows"])
                options += ["--micro-batch", report["micro_batch"]]
        except SkippedError as reason:
            return ours or [self.train(recipe, speed.settings, steps)], [], f"no peer: {reason}"

        # After the first step, losses can agree only if both sides start from one adapter and update in fp32.
        compared = steps if report["has_masters"] and speed.settings != LORA else 1
        pairs = [pair for sides in zip(ours, theirs, strict=True) for pair in list(zip(*sides, strict=True))[:compared]]
        gaps = [abs(own["loss"] / other["loss"] - 1) for own, other in pairs]
        if not all(gap < 2e-3 for gap in gaps):
            raise FailedError(f"the losses differ, so speeds cannot be compared: {pairs}")
        return ours, theirs, f"the peer took {report['micro_batch']} rows a pass, with losses within {max(gaps):.0e}"
