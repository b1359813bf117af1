"""Compares a run in a parallel layout with the same run in a single fp32 process."""

import materials
import pytest
import reference
from settings import layout

TOLERANCE = 1e-5
STEPS = 4
SMALL_CHUNKS = {"parallel.chunk_size": 1000}


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    """Steps of 5, 5, 1 and 5 rows of very unequal length. The third step and the validation leave ranks idle."""
    folder = tmp_path_factory.mktemp("layouts")
    return {
        "data.train": materials.write_rows(folder / "train.jsonl", materials.chats(11, seed=1)),
        "data.validation": materials.write_rows(folder / "validation.jsonl", materials.chats(2, seed=2)),
        "train.max_steps": STEPS,
        "train.clip_norm": 0.5,
        "optimizer.betas": [0.0, 0.9],
        # With eps below the learning rate, an update would magnify rounding, and later steps would start from different
        # weights.
        "optimizer.eps": 0.01,
        "schedule.type": "constant",
        "schedule.warmup_steps": 1,
        "generate.prompts": ["the slow train leaves", "12 wagons at dawn and the signal."],
        "generate.max_new_tokens": 6,
    }


def train_plain(lab, base, model, method):
    return lab.train(model, {**base, **method, **layout(1, zero=0, micro_batch_size=5)})


def assert_gradients_agree(actual, expected, tolerance):
    """LoRA's A has no gradient until B is nonzero, which warmup delays until after the second step."""
    may_be_zero = {name for name in expected if "lora_A" in name or name.endswith(reference.CONSTANT)}
    waiting = {name for name in may_be_zero if not expected[name].any()}
    assert {name for name, gradient in actual.items() if not gradient.any()} == waiting
    rest = [{name: tensor for name, tensor in side.items() if name not in waiting} for side in (actual, expected)]
    reference.assert_tensors_agree(*rest, tolerance)


def assert_equals_plain(run, plain, first_step=1):
    for split in ("train", "validation"):
        rows, expected_rows = ([r for r in side.metrics(split) if r["step"] >= first_step] for side in (run, plain))
        for row, expected in zip(rows, expected_rows, strict=True):
            for key in ("step", "samples", "tokens", "loss", "accuracy", *(["lr", "grad_norm"] * (split == "train"))):
                assert row[key] == pytest.approx(expected[key], rel=TOLERANCE), (key, row)
    for step in range(first_step, STEPS + 1):
        assert_gradients_agree(run.tensors(step, "exp_avg"), plain.tensors(step, "exp_avg"), TOLERANCE)
    reference.assert_tensors_agree(run.tensors(STEPS), plain.tensors(STEPS), TOLERANCE)
    # A weight near 1 is rounded by 6e-8, and the smallest updates are about 1e-4.
    reference.assert_updates_agree(run.tensors(STEPS), plain.tensors(STEPS), plain.tensors(1), tolerance=1e-3)
    assert answers(run, first_step) == answers(plain, first_step)


def answers(run, first_step=1):
    """Returns the generations from `first_step` on."""
    events = run.events("answered")
    return [(e["step"], e["prompt"], e["answer"]) for e in events if first_step == 1 or e["step"] >= first_step]
