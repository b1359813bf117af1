"""The batched delta rule on simulated GPUs: its gradients, launches, syncs and memory."""

import materials
import pytest
import reference
from delta_rule_models import write_linear_model
from model_checks import TWO_STEPS
from product import json_lines, trainyard
from settings import BF16, LORA, NO_VALIDATION, ON_GPUS, RECOMPUTE

slow = pytest.mark.slow


def on_rows(lab, lengths):
    """Each of two steps has these samples in one micro-batch."""
    rows = materials.token_rows(lengths * 2, seed=1)
    file = materials.write_rows(lab.folder / f"delta-{len(lengths)}-{sum(lengths)}.jsonl", rows)
    batch = {"train.batch_size": len(lengths), "train.micro_batch_size": len(lengths), "data.max_length": max(lengths)}
    return {**TWO_STEPS, **NO_VALIDATION, **batch, "data.train": file, "optimizer.lr": 1e-6}


@slow
@pytest.mark.parametrize(
    ("gpu", "precision"), [("t4", "fp32"), ("t4", "fp16"), ("h100", "fp32"), ("h100", "fp16"), ("h100", "bf16")]
)
def test_deterministic_gradients_are_as_accurate_as_the_cpus(lab, simulated, gpu, precision):
    """This random model amplifies rounding, so 16 bits are held to the error that they cause on the CPU."""
    name = write_linear_model(lab.folder / "linear-grouped", 2, 2, 4, 16)
    changes = {**on_rows(lab, [3, 200, 64, 70]), "train.loss_scale.initial": 64, "train.precision": "fp32"}
    expected = lab.train(name, changes).tensors(2, "exp_avg")
    changes["train.precision"] = precision
    on_cpu = lab.train(name, changes).tensors(2, "exp_avg")
    cpu_error = max(reference.difference(on_cpu[key], value) for key, value in expected.items())
    with simulated(gpu):
        run = lab.train_anew(name, {**changes, **ON_GPUS, "train.deterministic": True})
    reference.assert_tensors_agree(run.tensors(2, "exp_avg"), expected, max(reference.TOLERANCE, 1.5 * cpu_error))


@slow
def test_only_the_longest_sample_adds_launches_and_none_adds_a_sync(lab, simulated):
    layers = 2
    name = write_linear_model(lab.folder / "linear-grouped", layers, 2, 4, 16)
    with simulated("h100", values=False) as machine:
        for lengths in ([640, 100], [640, *[100, 300, 7] * 5], [1280, 100]):
            lab.train_anew(name, {**on_rows(lab, lengths), **ON_GPUS, **BF16})
    few, many, long = machine.reports()
    assert few["syncs"] == many["syncs"] == long["syncs"]
    assert many["launches"] == pytest.approx(few["launches"], rel=0.02)
    # Ten more chunks in each of two steps, for the forward pass, its recomputation and the backward pass.
    assert long["launches"] - few["launches"] == pytest.approx(10 * 2 * 3 * layers, rel=0.2)


@pytest.mark.parametrize(
    ("head_dim", "lengths", "changes"),
    [
        (128, [4000, 90, 650, 31, 170, 300], BF16),
        pytest.param(128, [32768], {**BF16, **LORA, **RECOMPUTE}, marks=slow),
        pytest.param(128, list(range(20, 400, 7)), {}, marks=slow),
        pytest.param(32, [30000, 90, 650], BF16, marks=slow),
        pytest.param(128, [20] * 100, BF16, marks=slow),
    ],
)
def test_the_memory_estimate_is_accurate(lab, simulated, head_dim, lengths, changes):
    name = write_linear_model(lab.folder / f"linear-wide-{head_dim}", 3, 8, 16, head_dim)
    with simulated("h100", values=False):
        run = lab.train_anew(name, {**on_rows(lab, lengths), **ON_GPUS, **changes})
    (rank,) = run.memory()
    assert rank["estimated_bytes"] == pytest.approx(rank["peak_bytes"], rel=0.1)


@slow
@pytest.mark.parametrize("gpu", ["t4", "h100"])
@pytest.mark.parametrize("model", ["qwen3.5", "gemma4"])
def test_reused_slots_and_unlike_layers_predict_as_the_cpu(lab, simulated, tmp_path, gpu, model):
    rows = [{"question": "the slow train " * count} for count in (2, 150, 1, 30, 3)]
    command = ("predict", lab.model(model), materials.write_rows(tmp_path / "rows.jsonl", rows), "--batch-size", 2)
    options = ("--max-new-tokens", 5, "--precision", "fp32")
    expected = json_lines(trainyard(*command, *options))
    with simulated(gpu) as machine:
        assert json_lines(trainyard(*command, *options)) == expected
    assert machine.reports()
