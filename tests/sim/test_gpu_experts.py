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
LAYERS = 5


def cost_of_a_step(lab, simulated, gpu, family, changes, **config):
    """Returns the launches and syncs that a third step adds."""
    name = "-".join(str(part) for part in (family, *config.values()))
    if not (lab.folder / name).exists():
        materials.write_model(name, lab.folder / name, families.config_of(family, hidden_size=48, **config))
    rows = materials.write_rows(lab.folder / "equal.jsonl", materials.token_rows([30] * 15, seed=1))
    settings = {**ON_GPUS, **NO_VALIDATION, "data.train": rows, "checkpoint.every_steps": 0, "train.precision": "auto"}
    with simulated(gpu, values=False) as machine:
        for steps in (2, 3):
            lab.train_anew(name, {**settings, **changes, "train.max_steps": steps})
    short, long = machine.reports()
    return {key: long[key] - short[key] for key in ("launches", "syncs")}


@pytest.mark.parametrize(
    ("gpu", "changes"),
    [
        ("t4", {**DROPOUT, **RECOMPUTE, "model.quantize": "nf4"}),
        pytest.param("h100", {}, marks=slow),
        pytest.param("rtx5090", {"train.deterministic": True}, marks=slow),
    ],
)
def test_no_layer_waits_for_its_routing(lab, simulated, gpu, changes):
    changes = {**changes, "model.balance_loss": 0.01}
    few = cost_of_a_step(lab, simulated, gpu, "granite-moe", changes, num_hidden_layers=1, num_local_experts=4)
    many = cost_of_a_step(lab, simulated, gpu, "granite-moe", changes, num_hidden_layers=LAYERS, num_local_experts=256)
    assert many["syncs"] == few["syncs"]
    assert many["launches"] < LAYERS * few["launches"]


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
    assert " off" not in json.dumps(run.events("notice"))


@slow
def test_a_faulty_grouped_matmul_is_replaced(lab, simulated):
    with simulated("t4", fault="skipped:grouped_matmul"):
        run = lab.train_anew("granite-moe", {**TWO_STEPS, **NO_VALIDATION, **ON_GPUS})
    check_gradients(run)
    assert "The grouped matmuls are off" in json.dumps(run.events("notice"))
