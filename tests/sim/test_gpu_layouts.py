"""On simulated GPUs, every layout and task matches a single process on the CPU."""

import itertools
import json
import random
import struct
import wave

import layout_checks
import pytest
import reference
from adapters import GROWN, write_resized_adapter
from layout_checks import SMALL_CHUNKS, STEPS, TOLERANCE, assert_equals_plain, train_plain
from product import assert_same_run, overrides, trainyard
from settings import LORA, ON_GPUS, PLACEMENTS, RECOMPUTE, layout, pipeline, placed

# The presets' hidden sizes suit the fused kernels. The others' do not, and gpt2's head_dim suits no packed attention
# kernel.
LLAMA, QWEN3, MISTRAL, GPT2 = "preset:tiny-llama", "preset:tiny-heads-128", "mistral", "gpt2"
QLORA = {**LORA, "model.quantize": "nf4"}
CASES = [
    # GPUs, ZeRO stage, placement, pipeline stages, model, and other settings
    (2, 0, "device", 1, LLAMA, {}),
    (1, 0, "cpu", 1, GPT2, {}),
    (2, 0, "auto", 2, LLAMA, {}),
    (1, 0, "const", 1, MISTRAL, LORA),
    (4, 1, "device", 2, LLAMA, {}),
    (2, 1, "cpu", 1, QWEN3, {}),
    (1, 1, "auto", 1, LLAMA, QLORA),
    (3, 1, "const", 3, MISTRAL, LORA),
    (3, 2, "device", 1, QWEN3, {}),
    (2, 2, "cpu", 1, LLAMA, {}),
    (1, 2, "auto", 1, QWEN3, {}),
    (2, 2, "const", 1, GPT2, {}),
    (4, 3, "device", 1, LLAMA, QLORA),
    (1, 3, "cpu", 1, LLAMA, {}),
    (2, 3, "auto", 1, LLAMA, {}),
    (2, 3, "const", 1, MISTRAL, LORA),
    (2, 1, "cpu", 2, GPT2, {}),
]


long_rows = layout_checks.base


@pytest.fixture(scope="module")
def base(long_rows):
    """Simulated kernels run one thread at a time, so truncate the rows. They stay unequal and exceed every window."""
    return {**long_rows, "data.max_length": 150}


def test_the_cases_cover_every_stage_and_placement_and_each_placement_in_a_pipeline():
    assert {case[1:3] for case in CASES} == set(itertools.product(range(4), PLACEMENTS))
    assert {case[2] for case in CASES if case[3] > 1} == set(PLACEMENTS)
    assert {case[0] for case in CASES} == {1, 2, 3, 4}


@pytest.mark.parametrize("case", CASES, ids=lambda case: "{}gpus-zero{}-{}-{}stages-{}".format(*case))
def test_a_layout_equals_a_single_process_on_the_cpu(lab, base, simulated, case):
    gpus, zero, placement, stages, model, method = case
    plain = train_plain(lab, base, model, method)
    changes = {**base, **method, **ON_GPUS, **layout(gpus, zero, 1), **placed(placement), **SMALL_CHUNKS}
    changes |= {"parallel.pipeline": stages, "train.recompute": gpus % 2 == 1}
    with simulated(f"{('rtx4090', 't4', 'h100')[zero % 3]}:{gpus}") as machine:
        run = lab.train_anew(model, lab.with_min_budget(model, changes) if placement == "const" else changes)

    assert_equals_plain(run, plain)
    assert sorted(report["gpus"] for report in machine.reports()) == [[gpu] for gpu in range(gpus)]
    assert not any(log.read_text() for log in (run.folder / "logs").glob("rank_*"))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::UserWarning:peft")
def test_an_adapter_with_added_tokens_continues_training_as_on_the_cpu(lab, simulated, tmp_path):
    model, rows, options = GROWN["adapted"]
    changes = write_resized_adapter(lab, tmp_path / "adapter", model, rows, options)
    plain = lab.train_anew(model, changes)
    with simulated("rtx4090:2"):
        run = lab.train_anew(model, {**changes, **ON_GPUS, **layout(2, 3, 1)})
    assert_near(run, plain, TOLERANCE, TOLERANCE)


def assert_near(run, plain, losses, gradients):
    for split in ("train", "validation"):
        for row, expected in zip(run.metrics(split), plain.metrics(split), strict=True):
            assert row["loss"] == pytest.approx(expected["loss"], rel=losses)
    step = len(plain.metrics())
    reference.assert_tensors_agree(run.tensors(step, "exp_avg"), plain.tensors(step, "exp_avg"), gradients)


@pytest.mark.parametrize(
    ("gpus", "precision", "losses", "gradients"), [("t4:2", "fp16", 2e-3, 2e-2), ("rtx5090:2", "bf16", 1e-2, 1e-1)]
)
def test_the_default_precision_has_16_bits(lab, base, simulated, gpus, precision, losses, gradients):
    plain = train_plain(lab, base, QWEN3, {})
    with simulated(gpus):
        run = lab.train_anew(QWEN3, {**base, **ON_GPUS, "train.precision": "auto", "train.loss_scale.initial": 256})
    assert f"precision: {precision}" in (run.folder / "recipe.yaml").read_text()
    assert_near(run, plain, losses, gradients)


@pytest.mark.parametrize("zero", [0, 2])
def test_a_reduction_in_bf16_halves_the_bytes_and_only_rounds(lab, base, simulated, zero):
    plain = train_plain(lab, base, LLAMA, {})
    changes = {**base, **ON_GPUS, **layout(2, zero, 1), "parallel.reduce_dtype": "bf16"}
    with simulated("rtx4090:2"):
        run = lab.train_anew(LLAMA, changes)
        sent, in_fp32 = (lab.check(LLAMA, {**changes, "parallel.reduce_dtype": dtype}) for dtype in ("bf16", "fp32"))
    assert_near(run, plain, 1e-4, 2**-7)
    assert sent["link_bytes_per_step"] < 0.7 * in_fp32["link_bytes_per_step"]


def test_a_deterministic_run_resumes_exactly_though_less_memory_is_free(lab, base, simulated):
    changes = {**base, **ON_GPUS, "train.precision": "bf16", "train.deterministic": True, "generate.prompts": []}
    with simulated("h100:2"):
        uninterrupted = lab.train_anew(LLAMA, changes)
        run = lab.train_anew(LLAMA, {**changes, "train.max_steps": 2})
    with simulated("h100:2", busy=78_000):
        trainyard("resume", run.folder, *overrides({"train.max_steps": STEPS}))
    assert_same_run(run, uninterrupted)


def write_images(folder):
    images = folder / "noise-images-idx3-ubyte"
    images.write_bytes(struct.pack(">4I", 0x803, 6, 28, 28) + random.Random(0).randbytes(6 * 28 * 28))
    (folder / "noise-labels-idx1-ubyte").write_bytes(struct.pack(">2I", 0x801, 6) + bytes(range(3)) * 2)
    return images


def write_clips(folder):
    # With some seeds, rounding flips one of the adapter's ReLUs, so the gradient differs by more than rounding error.
    generator = random.Random(1)
    with (folder / "clips.jsonl").open("w") as clips:
        for index in range(6):
            with wave.open(path := str(folder / f"{index}.wav"), "wb") as sound:
                sound.setparams((1, 2, 16000, 0, "NONE", ""))
                sound.writeframes(generator.randbytes(2 * generator.randrange(6000, 16000)))
            print(json.dumps({"key": str(index), "wav": path, "txt": "yard " * (1 + index % 3)}), file=clips)
    return folder / "clips.jsonl"


SPEECH = {"task": "speech", "model.audio.real_length": True, "model.audio.freeze": [], "generate.clips": 2}
SPEECH |= {"generate.max_new_tokens": 3}
TASKS = {
    "image": ("preset:alexnet", {"task": "image", "optimizer.lr": 1e-4}, write_images, pipeline(2, micro_batch_size=2)),
    "whisper": (LLAMA, {**SPEECH, "model.encoder": "preset:tiny-whisper"}, write_clips, {**layout(2, 3), **RECOMPUTE}),
    "paraformer": (LLAMA, {**SPEECH, "model.encoder": "preset:tiny-paraformer"}, write_clips, layout(1, 2)),
}


@pytest.mark.parametrize("task", TASKS)
def test_speech_and_images_train_as_on_the_cpu(lab, simulated, tmp_path, task):
    model, changes, write, placing = TASKS[task]
    data = write(tmp_path)
    changes = {**changes, "data.train": data, "data.validation": data, "train.max_steps": 2, "optimizer.eps": 0.01}
    changes |= {"checkpoint.every_steps": 0, "train.batch_size": 3}
    plain = lab.train_anew(model, changes)
    with simulated(f"rtx4090:{placing['parallel.ranks']}"):
        run = lab.train_anew(model, {**changes, **ON_GPUS, **placing})
    assert_near(run, plain, TOLERANCE, reference.TOLERANCE)
    assert [row.get("wer") for row in run.metrics("validation")] == [
        row.get("wer") for row in plain.metrics("validation")
    ]
