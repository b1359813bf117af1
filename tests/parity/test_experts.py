"""The balance loss and the experts' metrics equal transformers' in every layout, and the planner knows their memory."""

import families
import materials
import pytest
import reference
import torch
from memory_checks import LONG, assert_estimate_is_accurate, recipe_for
from model_checks import TWO_STEPS
from settings import BF16, LORA, NO_VALIDATION, RECOMPUTE, layout, pipeline
from transformers.models.qwen3_moe.modeling_qwen3_moe import load_balancing_loss_func

slow = pytest.mark.slow
# Large, so that the balance loss makes up much of the routers' gradient.
COEFFICIENT = 0.5
# Two MoE layers around a dense one, with so many experts that some stay idle.
EXPERTS, TOP_K = 40, 2


def sparse_model(lab):
    if not (lab.folder / "sparse").exists():
        config = families.config_of("qwen3-moe", num_experts=EXPERTS, num_experts_per_tok=TOP_K)
        materials.write_model("sparse", lab.folder / "sparse", config)
    return "sparse"


def balance_and_load(model, batch):
    """Returns the step's balance loss, and how many tokens chose each expert of each layer."""
    loss, supervised, load = 0, 0, 0
    for sample in batch:
        layers = model(input_ids=torch.tensor([sample["input_ids"]]), output_router_logits=True).router_logits
        weight = sum(label != reference.NO_LOSS for label in sample["labels"][1:])
        loss += weight * sum(load_balancing_loss_func((logits,), EXPERTS, TOP_K) for logits in layers) / len(layers)
        supervised += weight
        load += torch.stack([logits.topk(TOP_K).indices.flatten().bincount(minlength=EXPERTS) for logits in layers])
    return loss / supervised, load.double()


@pytest.mark.parametrize(
    ("coefficient", "changes"),
    [
        pytest.param(COEFFICIENT, layout(2, zero=3, micro_batch_size=2), id="zero-3"),
        pytest.param(COEFFICIENT, {**pipeline(2), **RECOMPUTE}, id="pipeline"),
        pytest.param(COEFFICIENT, {}, id="one-process", marks=slow),
        pytest.param(COEFFICIENT, {**pipeline(2, replicas=2), "parallel.zero": 1}, id="replicas", marks=slow),
        pytest.param(0, {}, id="off", marks=slow),
    ],
)
def test_the_balance_loss_and_the_load_equal_transformers(lab, coefficient, changes):
    run = lab.train(sparse_model(lab), {**TWO_STEPS, **NO_VALIDATION, "model.balance_loss": coefficient, **changes})
    model = reference.model_for(run.settings, run.tensors(1))
    batch = reference.batches(run.settings)[1]
    balance_loss, load = balance_and_load(model, batch)
    (coefficient * balance_loss).backward()
    reference.assert_tensors_agree(run.tensors(2, "exp_avg"), reference.gradients(model, batch))

    row = run.metrics()[1]
    reference.assert_row_agrees(row, reference.score(model, batch))
    assert row["balance_loss"] == pytest.approx(balance_loss.item(), rel=1e-5)
    assert row["expert_load"] == pytest.approx((load.amax(1) / load.mean(1)).mean().item(), rel=1e-12)
    assert row["idle_experts"] == pytest.approx((load == 0).double().mean().item(), rel=1e-12)
    assert row["idle_experts"] > 0


DEEP = {"hidden_size": 64, "num_attention_heads": 4, "num_hidden_layers": 8}
SHAPES = {
    "granite-moe": {**DEEP, "num_local_experts": 16, "num_experts_per_tok": 6, "intermediate_size": 32},
    "gpt-oss": {**DEEP, "num_local_experts": 8, "num_experts_per_tok": 4, "intermediate_size": 64},
    "qwen3.5-moe": {**DEEP, "layer_types": [families.FULL] * 8, "shared_expert_intermediate_size": 128},
    "gemma4-moe": {**DEEP, "layer_types": [families.FULL] * 8, "top_k_experts": 4, "moe_intermediate_size": 64},
}
QLORA = {**LORA, **BF16, "model.quantize": "nf4", "model.lora.dropout": 0.1}


@pytest.mark.parametrize(
    ("family", "changes"),
    [
        pytest.param("granite-moe", LORA, id="granite-moe-lora"),
        pytest.param("granite-moe", RECOMPUTE, id="granite-moe-recompute", marks=slow),
        pytest.param("granite-moe", {**QLORA, **RECOMPUTE}, id="granite-moe-qlora", marks=slow),
        pytest.param("gpt-oss", BF16, id="gpt-oss", marks=slow),
        pytest.param("qwen3.5-moe", {}, id="qwen3.5-moe", marks=slow),
        pytest.param("gemma4-moe", {}, id="gemma4-moe", marks=slow),
    ],
)
def test_the_planner_predicts_the_memory(lab, family, changes):
    name = f"deep-{family}"
    if not (lab.folder / name).exists():
        materials.write_model(name, lab.folder / name, families.config_of(family, **SHAPES[family]))
    run = lab.train(name, recipe_for(lab, name, {**changes, "train.micro_batch_size": 6}, LONG))
    parts = assert_estimate_is_accurate(lab, run)["parts"]
    assert parts["activations"] > parts["weights"], "the experts' activations must matter"
