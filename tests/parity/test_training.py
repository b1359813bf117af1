"""Full runs match transformers with torch.optim: each step's metrics, validation and the final weights."""

import sys

import materials
import pytest
import reference
import torch
from product import PROGRAMS, execute, trainyard_fails
from settings import LORA, MODELS, layout, pipeline, placed

MOMENTUM = {"optimizer.type": "sgd", "optimizer.lr": 0.1, "optimizer.momentum": 0.8}
PIECEWISE = {"schedule.type": "piecewise", "schedule.boundaries": [2, 7], "schedule.values": [0.02, 0.05, 0.01]}
VARIANTS = {
    "adam-linear": ("llama-biased", {"optimizer.type": "adam", "schedule.type": "linear", **layout(2, zero=0)}),
    "sgd-constant": ("gpt2", {"optimizer.type": "sgd", "optimizer.lr": 0.3, "schedule.type": "constant"}),
    "three-ranks": ("llama-tied", layout(3, zero=1, micro_batch_size=1)),
    "unclipped": ("llama-tied", {"train.clip_norm": 0, "schedule.warmup_steps": 0, "train.validate_every": 3}),
    "one-layer-recomputed": ("llama-tied", {"train.recompute_layers": 1, **layout(2, zero=3)}),
    "lora": ("llama-tied", LORA),
    "lora-two-ranks": ("gpt2", {**LORA, **layout(2, zero=2), "train.clip_norm": 0.2}),
    "momentum-on-the-host": ("llama-biased", {**MOMENTUM, **layout(2, zero=3), **placed("cpu")}),
    # Adam and clipping would both hide a gradient that is wrong by a constant factor.
    "piecewise-unclipped-pipeline": ("llama-tied", {**MOMENTUM, **PIECEWISE, **pipeline(2), "train.clip_norm": 0}),
    "twenty-accumulated-steps": ("gpt2", {**layout(3, zero=3, micro_batch_size=1), "train.epochs": 4}),
}


@pytest.mark.parametrize("changes", [{}, layout(2, zero=2)], ids=["one-rank", "two-ranks"])
@pytest.mark.parametrize("name", MODELS)
def test_ten_steps_follow_the_reference(lab, name, changes):
    steps = reference.assert_run_agrees(lab.train(name, changes))

    assert len(steps) == 10
    assert any(step.grad_norm > 1.5 * lab.defaults["train.clip_norm"] for step in steps), "clipping never acted"
    assert any(step.score.least_accuracy > 0 for step in steps), "accuracy was never put to the test"


@pytest.mark.parametrize("case", VARIANTS)
def test_other_settings_follow_the_reference(lab, case):
    reference.assert_run_agrees(lab.train(*VARIANTS[case]))


def test_bf16_moments_follow_fp32_ones_and_round_alike_in_every_layout(lab):
    rounded = {"optimizer.moments": "bf16", "optimizer.eps": 1e-2}
    exact = lab.train("llama-tied", {"optimizer.eps": 1e-2})
    alone, shared = (lab.train("llama-tied", {**rounded, **changes}) for changes in ({}, layout(3, zero=3)))
    for row, expected in zip(alone.metrics(), exact.metrics(), strict=True):
        assert row["loss"] == pytest.approx(expected["loss"], rel=1e-3)
    for kind in ("exp_avg", "exp_avg_sq"):
        wide, own, other = (
            torch.cat([values for _, values in sorted(run.tensors(10, kind).items())]) for run in (exact, alone, shared)
        )
        assert own.equal(own.bfloat16().float())
        assert 0 < (own - wide).norm() / wide.norm() < 0.02
        # With independent noise, most elements would differ.
        assert (own == other).float().mean() > 0.9


@pytest.fixture
def short_of_a_batch(tmp_path):
    rows = materials.write_rows(tmp_path / "train.jsonl", materials.chats(3, seed=1))
    return {"data.train": rows, "train.batch_size": 8, "train.micro_batch_size": 1}


def test_rows_short_of_a_batch_make_one_update_an_epoch(lab, short_of_a_batch):
    run = lab.train("llama-tied", {**short_of_a_batch, "schedule.warmup_steps": 0})
    assert [step.score.samples for step in reference.assert_run_agrees(run)] == [3, 3]


def test_a_run_of_no_steps_is_rejected(lab, short_of_a_batch):
    recipe, _ = lab.prepare("llama-tied", {**short_of_a_batch, "data.drop_last": True})
    assert "data.drop_last" in trainyard_fails(2, "check", recipe).stderr


def test_pretraining_follows_the_reference(lab, tmp_path):
    changes = {
        "task": "pretrain",
        "data.train": materials.write_rows(tmp_path / "train.jsonl", materials.documents(20, seed=1)),
        "data.validation": materials.write_rows(tmp_path / "validation.jsonl", materials.documents(6, seed=2)),
        "data.max_length": 61,
    }
    reference.assert_run_agrees(lab.train("gpt2", {**changes, **layout(2, zero=2)}))


def torchrun(*arguments):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--no-python"]
    loopback = ["--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"]
    execute(*launcher, *loopback, *arguments)


def test_a_run_under_torchrun_follows_the_reference(lab):
    recipe, run = lab.prepare("llama-tied", layout(2, zero=2))
    torchrun(PROGRAMS / "trainyard-engine", "train", recipe)
    reference.assert_run_agrees(run)


def test_ranks_that_torchrun_restarts_find_each_other(lab):
    recipe, run = lab.prepare("llama-tied", {**layout(2, zero=2), "schedule.type": "constant"})
    # The first attempt trains four steps and fails. In the second, rank 1 starts first and sees stale addresses.
    attempts = """
        if [ "$TORCHELASTIC_RESTART_COUNT" = 0 ]; then "$@" train.max_steps=4; exit 1; fi
        [ "$RANK" = 1 ] || sleep 2
        exec "$@" --resume-if-present
    """
    torchrun("--max-restarts=1", "sh", "-c", attempts, "sh", PROGRAMS / "trainyard-engine", "train", recipe)
    reference.assert_run_agrees(run)
