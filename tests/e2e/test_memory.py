"""Measured memory follows ZeRO's formulas, and the planner predicts it. Memory is counted as live tensor bytes."""

import json
import os
import re

import materials
import pytest
import torch
from memory_checks import (
    CHUNK,
    LAYERS,
    LONG,
    LORA_RANK,
    MLP_WIDTH,
    SHORT,
    WIDTH,
    assert_estimate_is_accurate,
    recipe_for,
    train,
)
from product import trainyard_fails
from settings import BF16, DROPOUT, NO_VALIDATION, RECOMPUTE, layout, pipeline, placed
from transformers import AutoModelForCausalLM, LlamaConfig

LAYER = 4 * WIDTH * WIDTH + 3 * WIDTH * MLP_WIDTH + 2 * WIDTH
EMBEDDING = materials.SHARED["vocab_size"] * WIDTH
PARAMETERS = LAYERS * LAYER + 2 * EMBEDDING + WIDTH
ADAPTER = LAYERS * LORA_RANK * (4 * 2 * WIDTH + 3 * (WIDTH + MLP_WIDTH))
# A layer spans at most three chunks. Weights are gathered for the current and next blocks, and gradients are unsharded
# for the current block and the previous one, which is being reduced.
CHUNKS_IN_FLIGHT = 6
LORA = {"model.lora.rank": LORA_RANK}
# Bytes per parameter of weights, gradients and optimizer state. The paper's 2 + 2 + 12 has 16-bit gradients.
BYTES = {"fp32": (4, 4, 8), "bf16": (2, 4, 12)}


def state_bytes(precision, zero, ranks, parameters=PARAMETERS):
    weights, gradients, optimizer = BYTES[precision]
    sharded = sum([optimizer, gradients, weights][:zero])
    return parameters * (weights + gradients + optimizer - sharded + sharded / ranks)


def bytes_in_flight(precision, zero):
    weights, gradients, _ = BYTES[precision]
    return CHUNKS_IN_FLIGHT * CHUNK * (gradients * (zero >= 2) + weights * (zero >= 3))


def ceiling(formula, in_flight=0):
    return 1.1 * formula + in_flight


def assert_follows(run, key, formula, in_flight=0):
    for rank in run.memory():
        assert 0.9 * formula <= rank[key] <= ceiling(formula, in_flight), (formula, rank)


STAGES = [("fp32", zero, 2) for zero in range(4)] + [("bf16", 0, 1), ("bf16", 1, 2), ("bf16", 2, 2), ("bf16", 3, 3)]


@pytest.mark.parametrize(("precision", "zero", "ranks"), STAGES)
def test_model_state_follows_the_stages_formula(lab, precision, zero, ranks):
    run = train(lab, {**layout(ranks, zero, micro_batch_size=2), "train.precision": precision})
    formula, in_flight = state_bytes(precision, zero, ranks), bytes_in_flight(precision, zero)

    assert zero == 0 or ceiling(formula, in_flight) < state_bytes(precision, zero - 1, ranks), "the bound is too loose"
    assert_follows(run, "peak_state_bytes", formula, in_flight)
    assert_follows(run, "peak_host_bytes", 0)
    assert assert_estimate_is_accurate(lab, run)["parameters"] == PARAMETERS


def test_zero_3_shards_frozen_weights(lab):
    run = train(lab, {**layout(2, zero=3), **LORA})
    formula, in_flight = 4 * PARAMETERS / 2 + state_bytes("fp32", 3, 2, ADAPTER), bytes_in_flight("fp32", 3)

    assert ceiling(formula, in_flight) < formula + 4 * PARAMETERS / 2, "the bound is too loose"
    assert_follows(run, "peak_state_bytes", formula, in_flight)
    assert assert_estimate_is_accurate(lab, run)["trainable_parameters"] == ADAPTER


def test_a_stage_holds_its_own_blocks_only(lab):
    run = train(lab, {**pipeline(2), "parallel.stage_blocks": [1 + 12, LAYERS - 12 + 1]})
    for rank, layers in zip(run.memory(), (12, LAYERS - 12), strict=True):
        formula = state_bytes("fp32", 0, 1, EMBEDDING + layers * LAYER)
        assert rank["peak_state_bytes"] == pytest.approx(formula, rel=0.1)
    assert_estimate_is_accurate(lab, run)


# Bytes per parameter in bf16 on two ranks, on the device and on the host. The host has a shard of the master weights,
# the moments and the gradients, and a shard of the bf16 weights.
@pytest.mark.parametrize(("zero", "on_device"), [(1, 2 + 4), (2, 2), (3, 0)])
def test_offload_leaves_only_unsharded_tensors_on_the_device(lab, zero, on_device):
    run = train(lab, {**layout(2, zero), **placed("cpu"), **BF16})

    assert_follows(run, "peak_state_bytes", on_device * PARAMETERS, bytes_in_flight("bf16", zero))
    assert_follows(run, "peak_host_bytes", state_bytes("bf16", 3, 2))
    assert_estimate_is_accurate(lab, run)


@pytest.mark.parametrize(
    ("placement", "ranks", "share"), [("const", 2, 0), ("const", 1, 0.1), ("auto", 2, 0.1), ("auto", 1, 0.6)]
)
def test_a_device_budget_is_used_and_never_exceeded(lab, placement, ranks, share):
    """`share` is the fraction of the model state that fits in the budget, above the minimum."""
    changes = recipe_for(lab, "deep-llama", {**layout(ranks, zero=3, micro_batch_size=2), **placed(placement)})
    changes = lab.with_min_budget("deep-llama", changes, extra_bytes=int(share * state_bytes("fp32", 3, ranks)))
    run, budget = lab.train("deep-llama", changes), changes["parallel.device_budget"]
    # Placement auto runs its first step with the minimum budget.
    first = (
        lab.train("deep-llama", {**changes, "train.max_steps": 1, "schedule.warmup_steps": 0}).memory()[0]
        if placement == "auto"
        else {}
    )

    for rank in run.memory():
        assert 0.8 * budget <= rank["peak_state_bytes"] <= budget
        evicts = rank["evictions"] > first.get("evictions", 0)
        assert evicts == (budget < 4 * PARAMETERS), "weights are evicted only if they do not all fit"
    assert_estimate_is_accurate(lab, run)


LONG_ROWS = {
    "one-micro-batch": ("deep-llama", layout(1, zero=0, micro_batch_size=6)),
    "lora-bf16": ("deep-llama", {**LORA, **BF16}),
    "dora-bf16": ("deep-llama", {**LORA, **BF16, "model.lora.dora": True}),
    "lora-recompute": ("deep-llama", {**LORA, **RECOMPUTE, **layout(1, zero=3), **placed("cpu")}),
    "some-layers-recomputed": ("deep-llama", {"train.recompute_layers": 20, "optimizer.moments": "bf16"}),
    "gpt2": ("deep-gpt2", layout(1, zero=0, micro_batch_size=2)),
    "gpt2-dropout": ("deep-gpt2", DROPOUT),
    "gpt2-pipeline": ("deep-gpt2", pipeline(2)),
}


@pytest.mark.parametrize("case", LONG_ROWS)
def test_the_estimate_is_accurate_where_activations_dominate(lab, case):
    name, changes = LONG_ROWS[case]
    run = train(lab, changes, name, LONG)
    assert_estimate_is_accurate(lab, run)
    assert any(rank["peak_tensor_bytes"] > 2 * rank["peak_state_bytes"] for rank in run.memory())


def recipe_without_weights(lab, folder, config, changes):
    """Also returns the model's parameter count."""
    config.save_pretrained(folder)
    with torch.device("meta"):
        parameters = AutoModelForCausalLM.from_config(config).num_parameters()
    source = {"model.source": folder, "model.tokenizer": lab.model("llama-tied")}
    return lab.prepare("llama-tied", {**source, **changes})[0], parameters


@pytest.fixture(scope="module")
def host_bytes(lab):
    available = lab.check("gpt2", {})["available_bytes_per_rank"]
    assert 0 < available <= os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")
    return available


@pytest.mark.machine_dependent
def test_a_70b_model_is_planned_from_its_config_and_rejected(lab, host_bytes, tmp_path):
    if host_bytes > 2**40:
        pytest.skip("this machine might hold it")
    sizes = {"hidden_size": 8192, "intermediate_size": 28672, "num_attention_heads": 64, "num_key_value_heads": 8}
    config = LlamaConfig(num_hidden_layers=80, vocab_size=128256, **sizes)
    recipe, parameters = recipe_without_weights(lab, tmp_path, config, {**layout(8, zero=3), **BF16})
    result = trainyard_fails(2, "check", recipe, "--json")
    plan = json.loads(result.stdout)

    assert plan["parameters"] == parameters == 70_553_706_496
    assert not plan["fits"]
    for part, size in zip(("weights", "gradients", "optimizer"), BYTES["bf16"], strict=True):
        assert plan["parts"][part] == pytest.approx(size * parameters / 8, rel=0.01)
    assert plan["parts"]["activations"] > 0
    assert plan["parts"]["buffers"] > 0
    assert plan["checkpoint_bytes"] == pytest.approx(12 * parameters, rel=0.01)
    assert re.search("would fit with|smaller model", result.stderr)


# The size of the fp32 weights as a fraction of this machine's memory, the recipe, and the cheapest changes that fit.
MISFITS = {
    "replicas": (1 / 15, layout(8, zero=0), {"parallel.zero=2"}),
    "too-large-to-train-whole": (1 / 3, {}, {"model.lora=true"}),
}


@pytest.mark.parametrize("case", MISFITS)
def test_a_rejection_names_the_cheapest_change_that_fits(lab, host_bytes, case, tmp_path):
    share, changes, cheapest = MISFITS[case]
    sizes = {"hidden_size": 1024, "intermediate_size": 4096, "num_attention_heads": 8}
    config = LlamaConfig(num_hidden_layers=round(share * host_bytes / (4 * 16 * 1024**2)), **sizes, **materials.SHARED)
    rows = materials.write_rows(tmp_path / "rows.jsonl", materials.token_rows(SHORT, seed=1))
    recipe, _ = recipe_without_weights(lab, tmp_path, config, {"data.train": rows, **NO_VALIDATION, **changes})

    advice = re.findall(r"[\w.]+=\w+", trainyard_fails(2, "check", recipe).stderr)
    assert set(advice) == cheapest
    advised = trainyard_fails(2, "check", recipe, *advice, "--json")
    assert json.loads(advised.stdout)["fits"]
    assert "There is no model.safetensors" in advised.stderr
