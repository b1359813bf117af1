#!/usr/bin/env python3
"""Holds the bundled engine on a GPU to the same engine on the CPU, using the PyTorch of the Python that runs it."""

import argparse
import json
import math
import os
import random
import struct
import subprocess
import sys
import tempfile
import wave
from array import array
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cache, partial
from pathlib import Path

BUNDLE = Path(__file__).resolve().parent
TORCH_SERIES = "2.11."
STEPS = 4
SMALL_CHUNKS = "parallel.chunk_size=8192"
# Too little for tiny-llama's weights to stay gathered beside the gradients in flight.
TIGHT_BUDGET = "parallel.device_budget=700000"
LORA = ("model.lora.rank=4",)
SPEECH = ("task=speech", "model.audio.real_length=true", "model.audio.freeze=[]", "generate.clips=2")
# The largest difference over the largest value, for losses and for gradients. bf16 keeps 8 bits, and fp16 11.
TOLERANCES = {"fp32": (1e-4, 1e-3), "bf16": (1e-2, 1e-1), "fp16": (2e-3, 2e-2)}
RECIPE = f"""
model: {{source: "preset:tiny-llama"}}
data: {{train: rows.jsonl, validation: rows.jsonl, max_length: 256}}
train: {{max_steps: {STEPS}, batch_size: 5, precision: fp32, loss_scale: {{initial: 256}}}}
# With a small eps, Adam turns rounding in a near-zero gradient into a full step, and the runs' weights drift apart.
optimizer: {{lr: 1e-2, eps: 1e-2}}
schedule: {{type: constant, warmup_steps: 0}}
parallel: {{device: cpu, ranks: 1}}
"""

Tensors = dict[str, Sequence[float]]


class CheckError(Exception):
    pass


@dataclass(frozen=True)
class Host:
    torch_version: str
    torch_folder: str
    cards: list[str]


def inspect_host() -> Host:
    # In a process of its own, so that this one holds no CUDA context.
    probe = """import json, torch
cards = [torch.cuda.get_device_name(index) for index in range(torch.cuda.device_count())]
print(json.dumps([torch.__version__, torch.__path__[0], cards]))"""
    result = subprocess.run([sys.executable, "-c", probe], capture_output=True, text=True)
    if result.returncode != 0:
        sys.exit(f"{result.stderr}Run this with a Python that has PyTorch {TORCH_SERIES}x.")
    return Host(*json.loads(result.stdout))


def read_fp32_tensors(file: Path) -> Tensors:
    content = file.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    spans = {name: entry["data_offsets"] for name, entry in header.items() if name != "__metadata__"}
    return {name: array("f", content[start + first : start + last]) for name, (first, last) in spans.items()}


def compare(what: str, actual: Tensors, expected: Tensors, tolerance: float) -> str:
    if not expected or {k: len(v) for k, v in actual.items()} != {k: len(v) for k, v in expected.items()}:
        raise CheckError(f"{what}: names or sizes differ")
    differences = {}
    for name, values in expected.items():
        gaps = [abs(a - b) for a, b in zip(actual[name], values, strict=True)]
        differences[name] = max(gaps) / max(map(abs, values)) if all(map(math.isfinite, gaps)) else math.inf
    worst = max(differences, key=lambda name: differences[name])
    if differences[worst] > tolerance:
        raise CheckError(f"{what}: {worst} differs by {differences[worst]:.1e}, above {tolerance:.0e}")
    return f"{what} within {differences[worst]:.1e}"


class Checker:
    def __init__(self, host: Host, device: str, folder: Path) -> None:
        self.device = device
        self.folder = folder
        subprocess.run(["tar", "xf", BUNDLE / "lib.tar.gz", "-C", folder], check=True)
        libraries = [f"{folder}/lib", os.environ.get("LD_LIBRARY_PATH")]
        self.environment = {
            **os.environ,
            "LD_LIBRARY_PATH": ":".join(filter(None, libraries)),
            "TRAINYARD_LIBTORCH": host.torch_folder,
            "XDG_STATE_HOME": str(folder),
            "XDG_CACHE_HOME": str(folder),
            "OMP_NUM_THREADS": "1",
        }
        self.train_on_cpu = cache(self.train)
        generator = random.Random(0)
        with (folder / "rows.jsonl").open("w") as rows:
            for index in range(20):
                words = generator.choices(["yard", "train", "wagon", "signal"], k=(1, 25, 4)[index % 3])
                print(json.dumps({"prompt": f"Row {index}?", "completion": " ".join(words)}), file=rows)
        (folder / "recipe.yaml").write_text(RECIPE)
        self.pictures = folder / "noise-images-idx3-ubyte"
        self.pictures.write_bytes(struct.pack(">4I", 0x803, 20, 28, 28) + generator.randbytes(20 * 28 * 28))
        (folder / "noise-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 20) + bytes(range(4)) * 5)

        self.clips = folder / "clips.jsonl"
        with self.clips.open("w") as clips:
            for index in range(20):
                with wave.open(path := str(folder / f"{index}.wav"), "wb") as sound:
                    sound.setparams((1, 2, 16000, 0, "NONE", ""))
                    sound.writeframes(generator.randbytes(2 * generator.randrange(6000, 16000)))
                print(json.dumps({"key": str(index), "wav": path, "txt": "yard " * (1 + index % 3)}), file=clips)

    def trainyard(self, *arguments: str | Path) -> str:
        command = [BUNDLE / "bin" / "trainyard", *arguments]
        result = subprocess.run(command, env=self.environment, capture_output=True, text=True, timeout=300)
        if result.returncode != 0:
            raise CheckError(f"trainyard {arguments[0]} ended with status {result.returncode}\n{result.stderr}")
        return result.stdout

    def train(self, *overrides: str) -> Path:
        run = Path(tempfile.mkdtemp(dir=self.folder), "run")
        self.trainyard("train", self.folder / "recipe.yaml", f"output={run}", *overrides)
        for log in (run / "logs").iterdir():
            if " off, so this is " in (text := log.read_text()):
                raise CheckError(text)
        return run

    def losses(self, run: Path) -> Tensors:
        rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
        by_step = {f"{row['split']} step {row['step']}": row["loss"] for row in rows}
        kept = [f"train step {step + 1}" for step in range(STEPS)] + [f"validation step {STEPS}"]
        return {name: [math.nan if by_step.get(name) is None else by_step[name]] for name in kept}

    def mean_gradients(self, run: Path) -> Tensors:
        """Adam's first moment in the last checkpoint, joined from the ranks' pieces."""
        checkpoint = Path(json.loads(self.trainyard("checkpoints", run, "--json"))[-1]["path"])
        pieces = {
            key: piece for file in checkpoint.glob("*.safetensors") for key, piece in read_fp32_tensors(file).items()
        }
        whole: Tensors = {}
        for key in sorted(pieces, key=lambda key: int(key.split(":")[2])):
            kind, name, _ = key.split(":")
            if kind == "exp_avg":
                whole[name] = [*whole.get(name, []), *pieces[key]]
        return whole

    def compare_runs(self, run: Path, baseline: Path, precision: str) -> str:
        for_losses, for_gradients = TOLERANCES[precision]
        losses = compare("losses", self.losses(run), self.losses(baseline), for_losses)
        gradients = compare("gradients", self.mean_gradients(run), self.mean_gradients(baseline), for_gradients)
        return f"{losses}, {gradients}"

    def check_training(self, model: tuple[str, ...], precision: str, *layout: str) -> str:
        placed = [f"parallel.device={self.device}", f"train.precision={precision}", "train.micro_batch_size=2"]
        return self.compare_runs(self.train(*model, *placed, *layout), self.train_on_cpu(*model), precision)

    def check_resume(self, model: tuple[str, ...]) -> str:
        run = self.train(*model, f"parallel.device={self.device}", "train.max_steps=2")
        self.trainyard("resume", run, f"train.max_steps={STEPS}")
        return self.compare_runs(run, self.train_on_cpu(*model), "fp32")

    def check_exact_resume(self, precision: str) -> str:
        settings = (f"parallel.device={self.device}", f"train.precision={precision}", "train.deterministic=true")
        run = self.train(*settings, "train.max_steps=2")
        self.trainyard("resume", run, f"train.max_steps={STEPS}")
        return compare("gradients", self.mean_gradients(run), self.mean_gradients(self.train(*settings)), 0)

    def check_verify(self, *layout: str) -> str:
        verdict = self.trainyard(
            "verify", self.folder / "recipe.yaml", f"parallel.device={self.device}", *layout, "--json"
        )
        return f"gradients within {json.loads(verdict)['tensors'][0]['difference']:.1e}"

    def check_generation(self, model: tuple[str, ...]) -> str:
        def generate(device: str) -> tuple[list[int], Tensors]:
            file = Path(tempfile.mkdtemp(dir=self.folder), "logits.safetensors")
            options = ["--device", device, "--max-new-tokens", "8", "--json", "--logits", str(file)]
            answer = self.trainyard("generate", self.train_on_cpu(*model), "Row 3?", *options)
            return json.loads(answer)["ids"], read_fp32_tensors(file)

        (ids, logits), (expected_ids, expected_logits) = generate(self.device), generate("cpu")
        if ids != expected_ids:
            raise CheckError(f"generated {ids}, and {expected_ids} on the CPU")
        return f"{compare('logits', logits, expected_logits, TOLERANCES['fp32'][0])}, {len(ids)} equal tokens"

    def checks(self, two_cards: bool) -> Iterator[tuple[str, Callable[[], str]]]:
        for preset in ("tiny-llama", "tiny-gpt2", "tiny-mistral", "tiny-qwen2", "tiny-qwen3"):
            model = (f"model.source=preset:{preset}",)
            for precision in TOLERANCES:
                yield f"{preset} {precision}", partial(self.check_training, model, precision)
            yield f"{preset} LoRA recompute", partial(self.check_training, model + LORA, "fp32", "train.recompute=true")
            yield f"{preset} generate", partial(self.check_generation, model)
        model = ("model.source=preset:tiny-llama",)
        yield "tiny-llama LoRA bf16", partial(self.check_training, model + LORA, "bf16")
        yield "bf16 moments", partial(self.check_training, (*model, "optimizer.moments=bf16"), "bf16")
        for precision in TOLERANCES:
            yield f"QLoRA {precision}", partial(self.check_training, (*model, *LORA, "model.quantize=nf4"), precision)
        windows = ("task=pretrain", "data.max_length=128")
        for precision in ("bf16", "fp16"):
            yield f"equal windows {precision}", partial(self.check_training, model + windows, precision)
        yield "tiny-llama resume", partial(self.check_resume, model)
        for precision in ("fp32", "bf16"):
            yield f"exact resume {precision}", partial(self.check_exact_resume, precision)
        offloaded = ("parallel.zero=3", "parallel.placement=cpu", "train.micro_batch_size=2", SMALL_CHUNKS)
        yield "fp16 offload", partial(self.check_training, model, "fp16", *offloaded)
        yield "verify", partial(self.check_verify, *offloaded)
        alexnet = ("task=image", "model.source=preset:alexnet", "optimizer.lr=1e-4")
        pictures = (f"data.train={self.pictures}", f"data.validation={self.pictures}")
        yield "alexnet fp32", partial(self.check_training, alexnet + pictures, "fp32")
        speech = (*SPEECH, f"data.train={self.clips}", f"data.validation={self.clips}")
        whisper, paraformer = ((*speech, f"model.encoder=preset:tiny-{kind}") for kind in ("whisper", "paraformer"))
        yield "Whisper fp32", partial(self.check_training, whisper, "fp32")
        yield "Paraformer fp32", partial(self.check_training, paraformer, "fp32")
        # Rounding switches some of the adapter's ReLUs, which moves its own gradient by more than rounding.
        yield "Whisper fp16", partial(self.check_training, (*whisper, "model.audio.freeze=adapter"), "fp16")
        for name, layout in self.layouts(two_cards):
            for precision in ("fp32", "bf16"):
                yield f"{name} {precision}", partial(self.check_training, model, precision, *layout, SMALL_CHUNKS)

    def layouts(self, two_cards: bool) -> Iterator[tuple[str, tuple[str, ...]]]:
        for placement in ("cpu", "auto", "const"):
            yield f"placement {placement}", ("parallel.zero=3", f"parallel.placement={placement}", TIGHT_BUDGET)
        yield "placement auto with room", ("parallel.zero=3", "parallel.placement=auto")
        for zero in (1, 2):
            yield f"ZeRO-{zero} offload", (f"parallel.zero={zero}", "parallel.placement=cpu")
        pairs: dict[str, tuple[str, ...]] = {"Gloo": ("parallel.backend=gloo", "parallel.devices=0,0")}
        if self.device == "cuda":
            yield "NCCL with one rank", ("parallel.backend=nccl", "parallel.zero=3", "parallel.placement=cpu")
            if two_cards:
                pairs["NCCL"] = ()
        for backend, settings in pairs.items():
            pair = ("parallel.ranks=2", *settings)
            for zero in range(4):
                yield f"{backend} ZeRO-{zero}", (*pair, f"parallel.zero={zero}")
            yield f"{backend} ZeRO-3 offload", (*pair, "parallel.zero=3", "parallel.placement=cpu")
            yield f"{backend} pipeline", (*pair, "parallel.pipeline=2")


def passes(name: str, check: Callable[[], str]) -> bool:
    try:
        print(f"ok      {name}: {check()}", flush=True)
    except (CheckError, subprocess.TimeoutExpired) as error:
        print(f"FAILED  {name}: {error}", flush=True)
        return False
    return True


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rehearse", action="store_true", help="use the CPU in the GPU's place, to try the bundle")
    parser.add_argument("words", nargs="*", help="run only the checks whose names hold one of these")
    arguments = parser.parse_args()
    rehearse, words = arguments.rehearse, arguments.words or [""]
    host = inspect_host()
    if not host.torch_version.startswith(TORCH_SERIES):
        sys.exit(f"The engine needs PyTorch {TORCH_SERIES}x, and {sys.executable} has {host.torch_version}.")
    if not host.cards and not rehearse:
        sys.exit("PyTorch finds no GPU. --rehearse runs the same checks on the CPU.")

    two_cards = len(host.cards) > 1
    with tempfile.TemporaryDirectory() as folder:
        checker = Checker(host, "cpu" if rehearse else "cuda", Path(folder))
        chosen = [check for check in checker.checks(two_cards) if any(word in check[0] for word in words)]
        # Most of a check's time is the start of CUDA, which takes a core and little of the card.
        with ThreadPoolExecutor(max(1, len(os.sched_getaffinity(0)) // 2)) as pool:
            results = list(pool.map(lambda check: passes(*check), chosen))
    if not two_cards:
        print("NCCL between ranks was left out: it needs two cards.")
    where = "in a rehearsal on the CPU. No GPU was used" if rehearse else f"on {', '.join(host.cards)}"
    print(f"{sum(results)} of {len(results)} checks passed with PyTorch {host.torch_version} {where}.")
    return 0 if results and all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
