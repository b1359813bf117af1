"""Tests mixed precision: fp32 master weights, and fp16 loss scaling."""

import copy
import json
from pathlib import Path

import materials
import pytest
import reference
import torch
from product import Run, trainyard, trainyard_fails
from safetensors.torch import load_file
from settings import BF16, NO_VALIDATION, layout, loss_scale, pipeline, placed
from transformers import AutoModelForCausalLM

STATE = ("weight", "exp_avg", "exp_avg_sq")
# Two tokens that appear in no other row. See `trapped`.
STEEP, HUGE = 329, 330
TRAPS = {1: STEEP, 3: STEEP, 4: HUGE, 5: STEEP, 9: STEEP, 11: STEEP}
STEPS = 12
DYNAMIC = loss_scale(initial=1024, window=3, hysteresis=2, min=384)
# Hysteresis absorbs the first overflow and the second halves the scale. The third reaches the minimum, which the fourth
# keeps. Three clean steps double the scale, and hysteresis absorbs one overflow again.
SCALES = [1024, 1024, 1024, 512, 384, 384, 384, 384, 768, 768, 768, 384]
WARM_UP = {"schedule.type": "constant", "schedule.warmup_steps": 4, "optimizer.eps": 1e-3}
LAYOUTS = {
    "one-rank": {},
    "zero-2": layout(2, zero=2),
    "zero-3-on-the-host": {**layout(2, zero=3), **placed("cpu")},
    "pipeline": pipeline(2),
}


@pytest.fixture(scope="module")
def trapped(lab):
    """Returns the name of a model in which a row overflows at any loss scale if it contains HUGE or STEEP.

    HUGE's embedding is infinite in fp16, so its rank computes only inf and NaN. STEEP's is zero, where the first norm's
    slope is 1e8: the loss is finite, and so is every gradient but one row of one shard on the first stage.
    """
    folder = lab.folder / "trapped"
    config = copy.deepcopy(materials.CONFIGS["llama-biased"])
    config.rms_norm_eps = 1e-16
    materials.write_model("trapped", folder, config)
    model = reference.load_model(folder)
    with torch.no_grad():
        model.get_input_embeddings().weight[STEEP] = 0
        model.get_input_embeddings().weight[HUGE] = 1e5
    model.save_pretrained(folder)
    return "trapped"


def rows_with_traps(lab, name, traps):
    """Two rows per step. `traps` gives the token to put in a step's second row."""
    rows = materials.token_rows([31, 12] * STEPS, seed=1)
    for step, token in traps.items():
        rows[2 * step - 1]["input_ids"][3] = token
    file = materials.write_rows(lab.folder / f"{name}.jsonl", rows)
    return {"data.train": file, "train.batch_size": 2, "train.epochs": 1, **NO_VALIDATION, **WARM_UP}


@pytest.fixture(scope="module")
def some_overflow(lab):
    return rows_with_traps(lab, "some-overflow", TRAPS)


def skipped_steps(run):
    return [row["step"] for row in run.metrics() if row.get("skipped")]


def assert_identical(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def check_skips_change_nothing(run):
    """The run equals fp32 PyTorch without the skipped steps: the schedule and Adam's bias correction count only
    updates."""
    skipped = skipped_steps(run)
    model = reference.model_for(run.settings)
    start = {name: weight.detach().flatten().clone() for name, weight in reference.trained_parameters(model).items()}
    zeros = {name: torch.zeros_like(weight) for name, weight in start.items()}
    for step in skipped:
        for kind, first in zip(STATE, (start, zeros, zeros), strict=True):
            assert_identical(run.tensors(step, kind), run.tensors(step - 1, kind) if step > 1 else first)

    applied = [row for row in run.metrics() if row["step"] not in skipped]
    for row, step in zip(applied, reference.train(model, run.settings, skipped), strict=True):
        assert row["lr"] == pytest.approx(step.lr, rel=1e-9), row
        assert row["loss"] == pytest.approx(step.score.loss.item(), rel=1e-3), row
        assert row["grad_norm"] == pytest.approx(step.grad_norm, rel=5e-3), row
    reference.assert_updates_agree(run.tensors(len(run.metrics())), reference.trained_parameters(model), start, 0.02)


@pytest.mark.parametrize("case", LAYOUTS)
def test_an_overflow_on_one_rank_is_skipped_by_all_and_moves_the_scale(lab, trapped, some_overflow, case):
    run = lab.train(trapped, {**some_overflow, **DYNAMIC, **LAYOUTS[case]})

    assert skipped_steps(run) == list(TRAPS)
    assert [row["step"] for row in run.metrics() if row["loss"] is None] == [4]
    assert [row["loss_scale"] for row in run.metrics()] == SCALES
    check_skips_change_nothing(run)


def test_a_static_scale_skips_overflows_and_never_moves(lab, trapped, some_overflow):
    run = lab.train(trapped, {**some_overflow, **DYNAMIC, "train.loss_scale.dynamic": False})

    assert skipped_steps(run) == list(TRAPS)
    assert [row["loss_scale"] for row in run.metrics()] == [1024] * STEPS
    check_skips_change_nothing(run)


@pytest.mark.parametrize("changes", [layout(2, zero=1), pipeline(2)], ids=["two-ranks", "pipeline"])
def test_a_scale_that_starts_too_high_comes_down(lab, changes):
    clean_rows = rows_with_traps(lab, "no-overflow", {})
    run = lab.train("llama-tied", {**clean_rows, **loss_scale(initial=2**22, hysteresis=1), **changes})

    skipped = skipped_steps(run)
    assert skipped[:2] == [1, 2]
    assert len(skipped) <= STEPS - 3
    halvings = [sum(earlier < step for earlier in skipped) for step in range(1, STEPS + 1)]
    assert [row["loss_scale"] for row in run.metrics()] == [2 ** (22 - count) for count in halvings]
    check_skips_change_nothing(run)


@pytest.mark.parametrize(
    "changes",
    [{**loss_scale(initial=4, hysteresis=1), **layout(2, zero=3)}, loss_scale(initial=4, dynamic=False)],
    ids=["at-the-floor", "static"],
)
def test_overflow_that_persists_stops_the_run(lab, trapped, changes):
    rows = rows_with_traps(lab, "all-overflow", dict.fromkeys(range(1, STEPS + 1), STEEP))
    recipe, run = lab.prepare(trapped, {**rows, **changes})
    message = trainyard_fails(1, "train", recipe).stderr

    status = json.loads(trainyard("status", run.folder, "--json"))
    assert status["state"] == "failed"
    for text in (message, status["error"]):
        assert "overflow" in text
        assert "bf16" in text
    assert 2 < len(skipped_steps(run)) == len(run.metrics()) < STEPS


def test_the_scale_and_its_counts_survive_a_resume(lab, trapped, some_overflow):
    changes = {**some_overflow, **DYNAMIC, "schedule.warmup_steps": 0}
    uninterrupted = lab.train(trapped, changes)

    # Interrupted on a skipped step with hysteresis partly used, and at a lowered scale two clean steps into its window.
    resumed = lab.train_anew(trapped, {**changes, "train.max_steps": 1})
    trainyard("resume", resumed.folder, "train.max_steps=7")
    trainyard("resume", resumed.folder, "train.max_steps=0")

    for key in ("step", "loss", "grad_norm", "lr", "loss_scale", "skipped"):
        assert [row.get(key) for row in resumed.metrics()] == [row.get(key) for row in uninterrupted.metrics()], key
    for kind in STATE:
        assert_identical(resumed.tensors(STEPS, kind), uninterrupted.tensors(STEPS, kind))


@pytest.mark.parametrize("name", ["llama-tied", "gpt2"])
def test_bf16_stays_near_fp32(lab, name):
    rounded, exact = ([row["loss"] for row in lab.train(name, changes).metrics()] for changes in (BF16, {}))
    assert rounded == pytest.approx(exact, rel=0.01)
    assert rounded != pytest.approx(exact, rel=1e-6), "this is not bf16"


SMALL_RATE = {"optimizer.lr": 1e-5, "optimizer.weight_decay": 0}
BF16_ON_THE_HOST = {**BF16, **layout(1, zero=3), **placed("cpu")}


@pytest.mark.parametrize(
    "changes", [BF16, BF16_ON_THE_HOST, loss_scale(initial=1024)], ids=["bf16", "bf16-on-the-host", "fp16"]
)
def test_master_weights_keep_updates_too_small_for_16_bits(lab, changes):
    run = lab.train("llama-tied", {**SMALL_RATE, **changes})
    start = reference.trained_parameters(reference.model_for(run.settings))
    moved = {name: (master - start[name]).abs() for name, master in run.tensors(10).items() if "norm" in name}
    assert moved
    for name, distance in moved.items():
        # Near 1, adjacent fp16 values are at least 5e-4 apart; ten steps at this learning rate move at most 1e-4.
        assert 0 < distance.median() <= distance.max() < 2e-4, name


def test_a_resume_does_not_rebuild_master_weights_from_16_bits(lab, tmp_path):
    uninterrupted = lab.train("llama-tied", {**SMALL_RATE, **BF16_ON_THE_HOST})
    branch = Run(tmp_path / "branch", uninterrupted.settings)
    trainyard("resume", uninterrupted.folder, "--from", "step:7", "--into", branch.folder)
    assert_identical(branch.tensors(10), uninterrupted.tensors(10))


def cpu_multiplies_bf16():
    return "avx512_bf16" in Path("/proc/cpuinfo").read_text().split()


@pytest.mark.parametrize("limit", [{}, {"ATEN_CPU_CAPABILITY": "avx2"}, {"ONEDNN_MAX_CPU_ISA": "avx2"}], ids=str)
def test_auto_is_bf16_only_where_the_cpu_multiplies_it(lab, monkeypatch, limit):
    for name, value in limit.items():
        monkeypatch.setenv(name, value)
    expected = "bf16" if cpu_multiplies_bf16() and not limit else "fp32"
    assert lab.check("llama-tied", {"train.precision": "auto"})["precision"] == expected


def test_lora_from_the_cpu_is_merged_and_then_run_without_rounding(lab, tmp_path):
    run = lab.train("llama-tied", {**BF16, "model.lora.rank": 4, "train.max_steps": 2})
    trainyard("export", run.folder, "--format", "hf", "--out", tmp_path / "merged")
    assert {tensor.dtype for tensor in load_file(tmp_path / "merged/model.safetensors").values()} == {torch.float32}

    trainyard("generate", tmp_path / "merged", "dawn", "--max-new-tokens", 1, "--logits", tmp_path / "logits")
    ids = json.loads(trainyard("generate", run.folder, "dawn", "--max-new-tokens", 1, "--json"))["prompt_ids"]
    expected = AutoModelForCausalLM.from_pretrained(tmp_path / "merged")(input_ids=torch.tensor([ids])).logits[0]
    reference.assert_tensors_agree(load_file(tmp_path / "logits"), {"logits": expected.detach()})
