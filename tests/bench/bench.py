"""Benchmarks CPU fine-tuning and data preparation against other implementations."""

import argparse
import os
import sys
import tempfile
from pathlib import Path

import architectures
import audit
import delta_rule
import generation
import growth
import images
import memory
import objectives
import prepare
import saves
import speech
import speed
import window

BENCHMARKS = {
    "fine-tune": speed.fine_tune,
    "lora": speed.lora,
    "dpo": objectives.dpo,
    "grpo": objectives.grpo,
    "experts": architectures.experts,
    "frozen-experts": architectures.frozen_experts,
    "qwen3.5": architectures.qwen3_5,
    "sharded": speed.sharded,
    "pictures": images.images,
    "growth": growth.growth,
    "delta-rule": delta_rule.delta_rule,
    "memory": memory.memory,
    "precision": speed.precision,
    "loss-curve": speed.loss_curve,
    "generate": generation.generate,
    "predict": generation.predict,
    "chat": generation.chat,
    "save": saves.save,
    "prepare": prepare.prepare,
    "speech": speech.speech,
    "window": window.window,
    "audit": audit.audit,
    "wrong-labels": audit.wrong_labels,
}
MAKE_THEIR_DATA = ("window", "pictures", "growth", "delta-rule", "generate", "audit", "wrong-labels")
# Makes the peers reuse freed memory, as the engine does, instead of returning it to the OS and faulting it in again.
ALLOCATOR = {"MALLOC_MMAP_MAX_": "0", "MALLOC_TRIM_THRESHOLD_": str(2**40)}
LLAMA_CPP = Path(__file__).resolve().parents[2] / ".deps/llama.cpp/bin"
ONLY_AVX2 = {"ATEN_CPU_CAPABILITY": "avx2", "ONEDNN_MAX_CPU_ISA": "AVX2", "MKL_ENABLE_INSTRUCTIONS": "AVX2"}


def positive(text):
    if int(text) < 1:
        raise ValueError
    return int(text)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    cores = len(os.sched_getaffinity(0))
    shown = " (default: %(default)s)"
    choices = "; ".join(f"{name}: {benchmark.__doc__}" for name, benchmark in BENCHMARKS.items())
    parser.add_argument("benchmark", nargs="?", choices=BENCHMARKS, default="fine-tune", help=choices + shown)
    parser.add_argument(
        "--data",
        type=Path,
        help="GSM8K's train.jsonl or other rows, or a .txt for full-length sequences; for speech, a data.list",
    )
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="a hub name or folder" + shown)
    parser.add_argument("--steps", type=positive, default=10, help="timed steps a round, after a warmup step" + shown)
    parser.add_argument("--rounds", type=positive, default=3, help="timed rounds, each on new rows" + shown)
    parser.add_argument("--batch-size", type=positive, default=8, help="samples per step" + shown)
    parser.add_argument("--megabytes", type=positive, default=100, help="MB of text, for prepare" + shown)
    parser.add_argument("--large-megabytes", type=positive, default=1000, help="MB for the large run" + shown)
    parser.add_argument("--cores", type=positive, default=cores, help="cores for every contender" + shown)
    parser.add_argument("--lr", type=float, default=2e-5, help="the learning rate" + shown)
    parser.add_argument("--peers", default="", help="a regular expression that picks peers by name (default: all)")
    parser.add_argument("--llama-cpp", type=Path, default=LLAMA_CPP, help="the folder of llama.cpp's programs" + shown)
    parser.add_argument("--full", action="store_true", help="train every weight instead of LoRA, for dpo and grpo")
    parser.add_argument("--avx2", action="store_true", help="hold Trainyard and PyTorch to AVX2")
    arguments = parser.parse_args()
    if arguments.data is None and arguments.benchmark not in MAKE_THEIR_DATA:
        parser.error(f"{arguments.benchmark} needs --data")
    if arguments.cores > cores:
        parser.error(f"--cores is {arguments.cores}, but only {cores} can be used")
    return arguments


def main():
    arguments = parse_arguments()
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: arguments.cores])
    wanted = {**ALLOCATOR, "OMP_NUM_THREADS": str(arguments.cores), "MKL_NUM_THREADS": str(arguments.cores)}
    if arguments.avx2:
        wanted |= ONLY_AVX2
    # Some peers run in this process, and these variables are read only at process start.
    if not wanted.items() <= os.environ.items():
        os.execve(sys.executable, [sys.executable, *sys.argv], {**os.environ, **wanted})
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(XDG_STATE_HOME=folder, TRAINYARD_DATA_CACHE=f"{folder}/data-cache")
        BENCHMARKS[arguments.benchmark](arguments, Path(folder))


if __name__ == "__main__":
    main()
