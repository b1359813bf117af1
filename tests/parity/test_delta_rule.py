"""The delta rule's memory against the plan, and its fp32 decay rates in 16-bit training."""

import memory_checks
import pytest
import torch
from delta_rule_models import write_linear_model
from product import trainyard
from safetensors.torch import load_file
from settings import BF16, LORA, NO_VALIDATION, RECOMPUTE

slow = pytest.mark.slow


@pytest.mark.parametrize(
    ("head_dim", "changes"),
    [(128, RECOMPUTE), *(pytest.param(*case, marks=slow) for case in [(128, BF16), (128, LORA), (32, {})])],
)
def test_the_memory_estimate_is_accurate(lab, head_dim, changes):
    name = write_linear_model(lab.folder / f"linear-{head_dim}", 3, 4, 4, head_dim)
    run = memory_checks.train(lab, {**changes, "data.max_length": 2048}, name, [1400, 90, 650, 31, 170, 300] * 2)
    memory_checks.assert_estimate_is_accurate(lab, run)
    assert run.memory()[0]["peak_tensor_bytes"] > 2 * run.memory()[0]["peak_state_bytes"]


def test_decay_rates_stay_in_fp32_through_bf16_training_and_export(lab, tmp_path):
    """These steps are far smaller than bf16 can hold."""
    run = lab.train("qwen3.5", {**BF16, **NO_VALIDATION, "train.max_steps": 3, "optimizer.lr": 1e-5})
    trainyard("export", run.folder, "--format", "hf", "--out", tmp_path / "hf")
    start, exported = (load_file(folder / "model.safetensors") for folder in (lab.model("qwen3.5"), tmp_path / "hf"))
    rates = {name: value for name, value in run.tensors(3).items() if name.endswith(("dt_bias", "A_log"))}
    assert len(rates) == 4
    for name, trained in rates.items():
        stored = next(key for key in start if key.endswith(name.removeprefix("model")))
        assert 0 < (trained - start[stored]).abs().max() < 1e-4
        assert exported[stored].dtype == torch.float32
        assert torch.equal(exported[stored], trained)
