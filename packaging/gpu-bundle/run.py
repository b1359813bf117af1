#!/usr/bin/env python3
"""Runs Trainyard's checks and benchmarks on this machine's GPUs, and writes a table of results."""

import argparse
import os
import sys
import tempfile
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path
from typing import TextIO

from benchmarks import Benchmarks
from checks import Checker
from machine import FailedError, Host, Programs, SkippedError, inspect_host

TORCH_SERIES = "2.11."
Case = tuple[str, Callable[[], str]]


def outcome_of(case: Case) -> tuple[str, str, str]:
    name, action = case
    try:
        return name, "ok", action()
    except SkippedError as reason:
        return name, "skipped", str(reason)
    except FailedError as error:
        return name, "FAILED", str(error)


def describe(host: Host) -> str:
    text = f"{', '.join(host.gpus)}, with PyTorch {host.torch_version}, on {date.today()}."
    return text + " These GPUs are simulated, so nothing here is a measurement of one." * host.is_simulated


class Table:
    """Writes each line immediately, so an interrupted run keeps its results so far."""

    def __init__(self, file: TextIO, words: list[str]) -> None:
        self.file = file
        self.words = words or [""]
        self.outcomes: list[str] = []

    def write(self, line: str) -> None:
        for stream in (sys.stdout, self.file):
            print(line, file=stream, flush=True)

    def add_section(self, title: str, cases: Iterable[Case], at_once: int = 1) -> None:
        chosen = [case for case in cases if any(word in f"{title.lower()} {case[0]}" for word in self.words)]
        if not chosen:
            return
        self.write(f"\n## {title}\n\n| Case | Outcome | Result |\n| --- | --- | --- |")
        with ThreadPoolExecutor(at_once) as pool:
            for name, outcome, result in pool.map(outcome_of, chosen):
                self.outcomes.append(outcome)
                self.write(f"| {name} | {outcome} | {' '.join(result.replace('|', '/').split())} |")


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("words", nargs="*", help="run only cases or sections (checks, memory, speed) with these words")
    parser.add_argument("--out", type=Path, default=Path("gpu-results.md"), help="the table (default: %(default)s)")
    parser.add_argument("--rounds", type=int, default=2, help="rounds per benchmark, alternating with the peer")
    arguments = parser.parse_args()
    if arguments.rounds < 1:
        parser.error("--rounds is 1 or more")
    host = inspect_host()
    if not host.torch_version.startswith(TORCH_SERIES):
        sys.exit(f"The engine needs PyTorch {TORCH_SERIES}x, and {sys.executable} has {host.torch_version}.")
    if not host.gpus:
        sys.exit("PyTorch finds no GPU. See what nvidia-smi says.")

    with tempfile.TemporaryDirectory() as folder, arguments.out.open("w") as file:
        programs = Programs(host, Path(folder))
        table = Table(file, arguments.words)
        table.write(f"# Trainyard on GPUs\n\n{describe(host)}")
        if host.holds_values:
            # A check spends most of its time initializing CUDA, which needs one core and under 2 GB of GPU memory.
            table.add_section("Checks", Checker(programs).checks(), min(6, (len(os.sched_getaffinity(0)) + 2) // 2))
        benchmarks = Benchmarks(programs, arguments.rounds)
        table.add_section("Memory", benchmarks.of_memory())
        table.add_section("Speed", benchmarks.of_speed())
        counts = {outcome: table.outcomes.count(outcome) for outcome in ("ok", "skipped", "FAILED")}
        table.write("\n" + ", ".join(f"{count} {outcome.lower()}" for outcome, count in counts.items()) + ".")
    return 0 if counts["ok"] > 0 and counts["FAILED"] == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
