"""Compares the engine on a GPU with the same engine on the CPU."""

import json
import math
import random
import struct
import wave
from array import array
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path

from machine import FailedError, Programs, SkippedError, json_lines, require_fast_kernels

STEPS = 4
SMALL_CHUNKS = "parallel.chunk_size=8192"
# Too small to keep tiny-llama's weights gathered while its gradients are being reduced.
TIGHT_BUDGET = "parallel.device_budget=700000"
ON_GPU = "parallel.device=cuda"
LORA = ("model.lora.rank=4",)
SPEECH = ("task=speech", "model.audio.real_length=true", "model.audio.freeze=[]", "generate.clips=2")
# Few tokens, since rounding may change a sampled one.
GRPO = (
    "task=grpo",
    'objective.rewards=["regex:[!-~]"]',
    "objective.beta=0.1",
    "objective.group_size=3",
    "objective.max_new_tokens=2",
    "eval.max_new_tokens=2",
)
# Tolerances for losses and gradients, relative to the max absolute value. bf16 has 8 bits of precision, and fp16 11.
TOLERANCES = {"fp32": (1e-4, 1e-3), "bf16": (1e-2, 1e-1), "fp16": (2e-3, 2e-2)}
RECIPE = f"""
model: {{source: "preset:tiny-llama"}}
data: {{train: rows.jsonl, validation: rows.jsonl, max_length: 256}}
train: {{max_steps: {STEPS}, batch_size: 5, precision: fp32, loss_scale: {{initial: 256}}, max_restarts: 0}}
# With a small eps, Adam turns rounding in a near-zero gradient into a full step, and the runs' weights drift apart.
optimizer: {{lr: 1e-2, eps: 1e-2}}
schedule: {{type: constant, warmup_steps: 0}}
parallel: {{device: cpu, ranks: 1}}
eval: {{verdict: false}}
"""

Tensors = dict[str, Sequence[float]]


def read_fp32_tensors(file: Path) -> Tensors:
    content = file.read_bytes()
    start = 8 + int.from_bytes(content[:8], "little")
    header = json.loads(content[8:start])
    spans = {name: entry["data_offsets"] for name, entry in header.items() if name != "__metadata__"}
    return {name: array("f", content[start + first : start + last]) for name, (first, last) in spans.items()}


def compare(what: str, actual: Tensors, expected: Tensors, tolerance: float) -> str:
    if not expected or {k: len(v) for k, v in actual.items()} != {k: len(v) for k, v in expected.items()}:
        raise FailedError(f"{what}: names or sizes differ")
    differences = {}
    for name, values in expected.items():
        gaps = [abs(a - b) for a, b in zip(actual[name], values, strict=True)]
        # Gemma 4's layer_scalar has no gradient.
        largest = max(map(abs, values)) or 1
        differences[name] = max(gaps) / largest if all(map(math.isfinite, gaps)) else math.inf
    worst = max(differences, key=lambda name: differences[name])
    if differences[worst] > tolerance:
        raise FailedError(f"{what}: {worst} differs by {differences[worst]:.1e}, above {tolerance:.0e}")
    return f"{what} within {differences[worst]:.1e}"


class Checker:
    def __init__(self, programs: Programs) -> None:
        self.programs = programs
        self.folder = folder = programs.new_folder()
        self.trainyard = partial(programs.run, threads=1)
        self.train_on_cpu = cache(self.train)
        generator = random.Random(0)
        with (folder / "rows.jsonl").open("w") as rows:
            for index in range(20):
                words = generator.choices(["yard", "train", "wagon", "signal"], k=(1, 25, 4)[index % 3])
                print(json.dumps({"prompt": f"Row {index}?", "completion": " ".join(words)}), file=rows)
        self.pairs = folder / "pairs.jsonl"
        with self.pairs.open("w") as pairs:
            for index, row in enumerate(json_lines(folder / "rows.jsonl")):
                replies = {"chosen": row["completion"], "rejected": "NO. " * (1 + index % 5)}
                print(json.dumps({"prompt": row["prompt"], **replies}), file=pairs)
        (folder / "recipe.yaml").write_text(RECIPE)
        self.images = folder / "noise-images-idx3-ubyte"
        self.images.write_bytes(struct.pack(">4I", 0x803, 20, 28, 28) + generator.randbytes(20 * 28 * 28))
        (folder / "noise-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 20) + bytes(range(4)) * 5)

        self.clips = folder / "clips.jsonl"
        with self.clips.open("w") as clips:
            for index in range(20):
                with wave.open(path := str(folder / f"{index}.wav"), "wb") as sound:
                    sound.setparams((1, 2, 16000, 0, "NONE", ""))
                    sound.writeframes(generator.randbytes(2 * generator.randrange(6000, 16000)))
                print(json.dumps({"key": str(index), "wav": path, "txt": "yard " * (1 + index % 3)}), file=clips)

    def train(self, *overrides: str) -> Path:
        if "train.precision=bf16" in overrides and not self.programs.host.has_bf16:
            raise SkippedError("this GPU has no bf16")
        run = self.programs.new_folder() / "run"
        self.trainyard("train", self.folder / "recipe.yaml", f"output={run}", *overrides)
        require_fast_kernels(run)
        return run

    def losses(self, run: Path) -> Tensors:
        rows = json_lines(run / "metrics.jsonl")
        by_step = {f"{row['split']} step {row['step']}": row["loss"] for row in rows}
        kept = [f"train step {step + 1}" for step in range(STEPS)] + [f"validation step {STEPS}"]
        return {name: [math.nan if by_step.get(name) is None else by_step[name]] for name in kept}

    def mean_gradients(self, run: Path) -> Tensors:
        """Returns Adam's `exp_avg` from the last checkpoint, joined from the ranks' shards."""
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
        placed = [ON_GPU, f"train.precision={precision}", "train.micro_batch_size=2"]
        return self.compare_runs(self.train(*model, *placed, *layout), self.train_on_cpu(*model), precision)

    def check_resume(self, model: tuple[str, ...]) -> str:
        run = self.train(*model, ON_GPU, "train.max_steps=2")
        self.trainyard("resume", run, f"train.max_steps={STEPS}")
        return self.compare_runs(run, self.train_on_cpu(*model), "fp32")

    def check_grpo(self) -> str:
        """Its loss is about 0, so only the gradients are compared."""
        run, baseline = self.train(*GRPO, ON_GPU), self.train_on_cpu(*GRPO)
        if json_lines(run / "groups.jsonl") != json_lines(baseline / "groups.jsonl"):
            raise FailedError("sampled other completions than the CPU")
        gradients = compare("gradients", self.mean_gradients(run), self.mean_gradients(baseline), TOLERANCES["fp32"][1])
        return f"equal completions, {gradients}"

    def check_exact_resume(self, precision: str, *task: str) -> str:
        settings = (*task, ON_GPU, f"train.precision={precision}", "train.deterministic=true")
        run = self.train(*settings, "train.max_steps=2")
        self.trainyard("resume", run, f"train.max_steps={STEPS}")
        return compare("gradients", self.mean_gradients(run), self.mean_gradients(self.train(*settings)), 0)

    def check_verify(self, *layout: str) -> str:
        verdict = self.trainyard("verify", self.folder / "recipe.yaml", ON_GPU, *layout, "--json")
        return f"gradients within {json.loads(verdict)['tensors'][0]['difference']:.1e}"

    def check_generation(self, model: tuple[str, ...]) -> str:
        def generate(device: str) -> tuple[list[int], Tensors]:
            file = self.programs.new_folder() / "logits.safetensors"
            options = ["--device", device, "--max-new-tokens", "8", "--json", "--logits", str(file)]
            answer = self.trainyard("generate", self.train_on_cpu(*model), "Row 3?", *options)
            return json.loads(answer)["ids"], read_fp32_tensors(file)

        (ids, logits), (expected_ids, expected_logits) = generate("cuda"), generate("cpu")
        if ids != expected_ids:
            raise FailedError(f"generated {ids}, and {expected_ids} on the CPU")
        return f"{compare('logits', logits, expected_logits, TOLERANCES['fp32'][0])}, {len(ids)} equal tokens"

    def check_chat(self, model: tuple[str, ...]) -> str:
        """The second message reuses the KV cache, and is longer than any sliding window."""

        def replies(device: str) -> list[str]:
            typed = "".join(json.dumps({"content": text}) + "\n" for text in ("Row 3?", "yard " * 70))
            options = ["--device", device, "--max-new-tokens", "6", "--json"]
            events = self.trainyard("chat", self.train_on_cpu(*model), *options, typed=typed).splitlines()
            return [event["text"] for event in map(json.loads, events) if event["event"] == "reply"]

        if (found := replies("cuda")) != (expected := replies("cpu")) or len(found) != 2:
            raise FailedError(f"replied {found}, and {expected} on the CPU")
        return "equal replies"

    def check_verdict(self) -> str:
        settings = ("eval.verdict=true", "eval.max_new_tokens=6", f"eval.general_prompts={self.folder / 'rows.jsonl'}")

        def figures(*device: str) -> Tensors:
            verdict = json.loads(self.trainyard("verdict", self.train(*settings, *device), "--json"))
            loss, kl = verdict["scores"]["loss"], verdict["forgetting"]["kl"]
            return {"loss": [loss["value"]], "base loss": [loss["baseline"]["value"]], "KL": [kl["value"]]}

        return compare("figures", figures(ON_GPU), figures(), TOLERANCES["fp32"][1])

    def checks(self) -> Iterator[tuple[str, Callable[[], str]]]:
        # The last two have the head_dim of real models.
        for preset in ("tiny-llama", "tiny-gpt2", "tiny-mistral", "tiny-qwen2", "tiny-heads-64", "tiny-heads-128"):
            model = (f"model.source=preset:{preset}",)
            for precision in TOLERANCES:
                yield f"{preset} {precision}", partial(self.check_training, model, precision)
            yield f"{preset} LoRA recompute", partial(self.check_training, model + LORA, "fp32", "train.recompute=true")
            yield f"{preset} generate", partial(self.check_generation, model)
            yield f"{preset} chat", partial(self.check_chat, model)
        for preset in ("tiny-qwen3.5", "tiny-gemma2", "tiny-gemma4", "tiny-granite-moe", "tiny-gpt-oss"):
            model = (f"model.source=preset:{preset}",)
            for precision in TOLERANCES:
                yield f"{preset} {precision}", partial(self.check_training, model, precision)
            yield f"{preset} generate", partial(self.check_generation, model)
        model = ("model.source=preset:tiny-llama",)
        yield "tiny-llama LoRA bf16", partial(self.check_training, model + LORA, "bf16")
        yield "bf16 moments", partial(self.check_training, (*model, "optimizer.moments=bf16"), "bf16")
        for precision in TOLERANCES:
            yield f"QLoRA {precision}", partial(self.check_training, (*model, *LORA, "model.quantize=nf4"), precision)
        windows = ("task=pretrain", "data.max_length=128")
        for preset, precision in (("tiny-heads-64", "bf16"), ("tiny-heads-128", "bf16"), ("tiny-heads-128", "fp16")):
            source = f"model.source=preset:{preset}"
            yield f"{preset} equal rows {precision}", partial(self.check_training, (source, *windows), precision)
        yield "verdict", self.check_verdict
        yield "tiny-llama resume", partial(self.check_resume, model)
        for precision in ("fp32", "bf16"):
            yield f"exact resume {precision}", partial(self.check_exact_resume, precision)
        offloaded = ("parallel.zero=3", "parallel.placement=cpu", "train.micro_batch_size=2", SMALL_CHUNKS)
        yield "fp16 offload", partial(self.check_training, model, "fp16", *offloaded)
        yield "verify", partial(self.check_verify, *offloaded)
        yield from self.objective_checks(offloaded)
        alexnet = ("task=image", "model.source=preset:alexnet", "optimizer.lr=1e-4")
        images = (f"data.train={self.images}", f"data.validation={self.images}")
        yield "alexnet fp32", partial(self.check_training, alexnet + images, "fp32")
        speech = (*SPEECH, f"data.train={self.clips}", f"data.validation={self.clips}")
        whisper, paraformer = ((*speech, f"model.encoder=preset:tiny-{kind}") for kind in ("whisper", "paraformer"))
        yield "Whisper fp32", partial(self.check_training, whisper, "fp32")
        yield "Paraformer fp32", partial(self.check_training, paraformer, "fp32")
        # Rounding flips some of the adapter's ReLUs, so its gradient differs by more than rounding error.
        yield "Whisper fp16", partial(self.check_training, (*whisper, "model.audio.freeze=adapter"), "fp16")
        for name, layout in self.layouts():
            for precision in ("fp32", "bf16"):
                yield f"{name} {precision}", partial(self.check_training, model, precision, *layout, SMALL_CHUNKS)

    def objective_checks(self, offloaded: tuple[str, ...]) -> Iterator[tuple[str, Callable[[], str]]]:
        pairs = (f"data.train={self.pairs}", f"data.validation={self.pairs}", "optimizer.lr=1e-3")
        tasks: dict[str, tuple[str, ...]] = {name: (f"task={name}", *pairs) for name in ("dpo", "orpo", "simpo", "kto")}
        tasks["distill"] = ("task=distill", "objective.teacher=preset:tiny-heads-64", "optimizer.lr=1e-3")
        for name, task in tasks.items():
            for precision in TOLERANCES:
                yield f"{name} {precision}", partial(self.check_training, task, precision)
        yield "dpo LoRA offload", partial(self.check_training, tasks["dpo"] + LORA, "fp32", *offloaded)
        yield "dpo exact resume", partial(self.check_exact_resume, "bf16", *tasks["dpo"])
        yield "grpo fp32", self.check_grpo
        yield "grpo verify", partial(self.check_verify, *GRPO, *offloaded)
        yield "grpo exact resume", partial(self.check_exact_resume, "bf16", *GRPO)

    def layouts(self) -> Iterator[tuple[str, tuple[str, ...]]]:
        for placement in ("cpu", "auto", "const"):
            yield f"placement {placement}", ("parallel.zero=3", f"parallel.placement={placement}", TIGHT_BUDGET)
        yield "placement auto with room", ("parallel.zero=3", "parallel.placement=auto")
        for zero in (1, 2):
            yield f"ZeRO-{zero} offload", (f"parallel.zero={zero}", "parallel.placement=cpu")
        pairs: dict[str, tuple[str, ...]] = {"Gloo": ("parallel.backend=gloo", "parallel.devices=0,0")}
        yield "NCCL with one rank", ("parallel.backend=nccl", "parallel.zero=3", "parallel.placement=cpu")
        if len(self.programs.host.gpus) > 1:
            pairs["NCCL"] = ()
        for backend, settings in pairs.items():
            pair = ("parallel.ranks=2", *settings)
            for zero in range(4):
                yield f"{backend} ZeRO-{zero}", (*pair, f"parallel.zero={zero}")
            yield f"{backend} ZeRO-3 offload", (*pair, "parallel.zero=3", "parallel.placement=cpu")
            yield f"{backend} pipeline", (*pair, "parallel.pipeline=2")
