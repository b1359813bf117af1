"""Whole runs follow transformers with torch.optim: each step's numbers, validation and the final weights."""

import sys

import materials
import pytest
import reference
import torch
from product import PROGRAMS, execute
from settings import BF16, LORA, MODELS, layout

VARIANTS = {
    "adam-linear": ("llama-biased", {"optimizer.type": "adam", "schedule.type": "linear", **layout(2, zero=0)}),
    "sgd-constant": ("gpt2", {"optimizer.type": "sgd", "optimizer.lr": 0.3, "schedule.type": "constant"}),
    "three-ranks": ("llama-tied", layout(3, zero=1, micro_batch_size=1)),
    "unclipped": ("llama-tied", {"train.clip_norm": 0, "schedule.warmup_steps": 0, "train.validate_every": 3}),
    "lora": ("llama-tied", LORA),
    "lora-two-ranks": ("gpt2", {**LORA, **layout(2, zero=2), "train.clip_norm": 0.2}),
}


def check_run(run):
    """Returns the reference's steps."""
    # LoRA's A is random. The first update of a warm-up has rate 0, so the first checkpoint holds the starting weights.
    model = reference.model_for(run.settings, run.tensors(1) if "model.lora.rank" in run.settings else None)
    validation_samples = reference.samples(run.settings, "validation")
    validation_rows = {row["step"]: row for row in run.metrics("validation")}
    steps = []
    for row, step in zip(run.metrics(), reference.train(model, run.settings), strict=True):
        steps.append(step)
        assert row["step"] == len(steps)
        reference.assert_row_agrees(row, step.score)
        assert row["grad_norm"] == pytest.approx(step.grad_norm, rel=reference.TOLERANCE), row
        assert row["lr"] == pytest.approx(step.lr, rel=1e-9), row
        if row["step"] in validation_rows:
            with torch.no_grad():
                reference.assert_row_agrees(validation_rows[row["step"]], reference.score(model, validation_samples))
    assert len(steps) in validation_rows
    reference.assert_tensors_agree(run.tensors(len(steps)), reference.trained_parameters(model))
    return steps


@pytest.mark.parametrize("changes", [{}, layout(2, zero=2)], ids=["one-rank", "two-ranks"])
@pytest.mark.parametrize("name", MODELS)
def test_ten_steps_follow_the_reference(lab, name, changes):
    steps = check_run(lab.train(name, changes))

    assert len(steps) == 10
    assert any(step.grad_norm > 1.5 * lab.defaults["train.clip_norm"] for step in steps), "clipping never acted"
    assert any(step.score.least_accuracy > 0 for step in steps), "accuracy was never put to the test"


@pytest.mark.parametrize("case", VARIANTS)
def test_other_settings_follow_the_reference(lab, case):
    check_run(lab.train(*VARIANTS[case]))


def test_pretraining_follows_the_reference(lab, tmp_path):
    changes = {
        "task": "pretrain",
        "data.train": materials.write_rows(tmp_path / "train.jsonl", materials.documents(20, seed=1)),
        "data.validation": materials.write_rows(tmp_path / "validation.jsonl", materials.documents(6, seed=2)),
        "data.max_length": 61,
    }
    check_run(lab.train("gpt2", {**changes, **layout(2, zero=2)}))


def torchrun(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    execute(*launcher, *loopback, *arguments)


def test_a_run_under_torchrun_follows_the_reference(lab):
    recipe, run = lab.prepare("llama-tied", layout(2, zero=2))
    torchrun(PROGRAMS / "trainyard-engine", "train", recipe)
    check_run(run)


def test_ranks_that_torchrun_restarts_find_each_other(lab):
    recipe, run = lab.prepare("llama-tied", {**layout(2, zero=2), "schedule.type": "constant"})
    # The first attempt trains four steps and then fails. In the second, rank 1 comes first to the old addresses.
    attempts = """
        if [ "$TORCHELASTIC_RESTART_COUNT" = 0 ]; then "$@" train.max_steps=4; exit 1; fi
        [ "$RANK" = 1 ] || sleep 2
        exec "$@" --resume-if-present
    """
    torchrun("--max-restarts=1", "sh", "-c", attempts, "sh", PROGRAMS / "trainyard-engine", "train", recipe)
    check_run(run)


@pytest.mark.parametrize("name", ["llama-tied", "gpt2"])
def test_bf16_stays_near_fp32(lab, name):
    rounded, exact = ([row["loss"] for row in lab.train(name, changes).metrics()] for changes in (BF16, {}))
    assert rounded == pytest.approx(exact, rel=0.01)
    assert rounded != pytest.approx(exact, rel=1e-6), "this is not bf16"


def test_bf16_keeps_updates_too_small_for_bf16(lab):
    run = lab.train("llama-tied", {**BF16, "optimizer.lr": 1e-5, "optimizer.weight_decay": 0})
    start = reference.trained_parameters(reference.model_for(run.settings))
    for name, master in run.tensors(10).items():
        if "norm" in name:
            # Near 1, bf16's neighbouring values are 4e-3 apart; ten steps at this rate move 1e-4 at most.
            moved = (master - start[name]).abs()
            assert 0 < moved.median() <= moved.max() < 2e-4, name
