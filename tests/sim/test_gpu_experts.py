"""Experts on simulated GPUs: their syncs and launches, their 4-bit and LoRA kernels, and the fallback."""

import json

import families
import materials
import pytest
import reference
from model_checks import TWO_STEPS, check_gradients
from product import trainyard
from settings import DROPOUT, NO_VALIDATION, ON_GPUS, RECOMPUTE

slow = pytest.mark.slow
LAYERS, EXPERTS = 12, 256


@pytest.mark.parametrize(
    ("gpu", "changes"),
    [
        ("t4", {"train.precision": "fp32"}),
        pytest.param("t4", {**DROPOUT, **RECOMPUTE, "model.quantize": "nf4"}, marks=slow),
        pytest.param("h100", {"train.deterministic": True}, marks=slow),
    ],
)
def test_no_layer_waits_for_its_routing_or_launches_for_each_expert(lab, simulated, gpu, changes):
    if not (lab.folder / "many-experts").exists():
        sizes = {"hidden_size": 48, "intermediate_size": 4, "num_hidden_layers": LAYERS, "num_local_experts": EXPERTS}
        materials.write_model("many-experts", lab.folder / "many-experts", families.config_of("granite-moe", **sizes))
    settings = {**ON_GPUS, **NO_VALIDATION, "train.max_steps": 3, "checkpoint.every_steps": 0}
    with simulated(gpu, values=False) as machine:
        lab.train_anew("many-experts", {**settings, "train.precision": "auto", "model.balance_loss": 0.01, **changes})
    step = machine.reports()[0]["steps"][-1]
    assert 0 < step["syncs"] < LAYERS
    # A loop over the experts would launch two matmuls for each in the forward pass alone.
    assert LAYERS < step["launches"] < 2 * LAYERS * EXPERTS


@slow
def test_a_generated_token_takes_one_sync(simulated, tmp_path):
    prompts = materials.write_rows(tmp_path / "prompts.jsonl", [{"question": "the slow train"}] * 3)
    with simulated("t4", values=False) as machine:
        for tokens in (4, 9):
            trainyard("predict", "preset:tiny-qwen3-moe", prompts, "--max-new-tokens", tokens)
    short, long = machine.reports()
    assert long["syncs"] - short["syncs"] == 5


@slow
@pytest.mark.parametrize("family", ["gpt-oss", "granite-moe"])
def test_qlora_with_dropout_and_the_balance_loss_equals_the_cpu(lab, simulated, family):
    name = f"{family}-in-blocks"
    materials.write_model(name, lab.folder / name, families.config_of(family, hidden_size=48, intermediate_size=20))
    changes = {**TWO_STEPS, **NO_VALIDATION, **DROPOUT, "model.quantize": "nf4", "model.balance_loss": 0.5}
    with simulated("h100"):
        run = lab.train_anew(name, {**changes, **ON_GPUS})
    on_cpu = lab.train(name, changes)
    reference.assert_tensors_agree(run.tensors(2, "exp_avg"), on_cpu.tensors(2, "exp_avg"))
    for key in ("balance_loss", "expert_load", "idle_experts"):
        assert run.metrics()[1][key] == pytest.approx(on_cpu.metrics()[1][key], rel=1e-5)
    assert "matmuls are off" not in json.dumps(run.events("notice"))


@slow
def test_a_faulty_grouped_matmul_is_replaced(lab, simulated):
    with simulated("t4", fault="skipped:grouped_matmul"):
        run = lab.train_anew("granite-moe", {**TWO_STEPS, **NO_VALIDATION, **ON_GPUS})
    check_gradients(run)
    assert "The grouped matmuls are off" in json.dumps(run.events("notice"))
