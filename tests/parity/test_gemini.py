"""The gradient clipping case of ColossalAI's Gemini, against data-parallel fp16 training in PyTorch.

The reference does in one process what DistributedDataParallel and apex's O2 do: each rank's batch goes through an fp16
model, the fp16 gradients are divided by the number of ranks and summed, and Adam steps fp32 masters.
"""

import copy
import functools
from dataclasses import dataclass

import materials
import pytest
import reference
import torch
from settings import NO_VALIDATION, PLACEMENTS, RECOMPUTE, layout, loss_scale, placed
from transformers import GPT2Config, GPT2LMHeadModel

STEPS, ROWS_PER_RANK, LENGTH, VOCABULARY, WIDTH = 3, 4, 64, 128, 32
SCALE, RATE, CLIP_NORM = 32, 1e-3, 1.0
# Gemini's case never reaches its clipping norm. And with its eps, a gradient that rounds across zero takes a full step
# the other way, so two correct runs drift apart. These settings allow a tight comparison at every step.
STRICT = {"train.clip_norm": 0.25, "optimizer.eps": 1e-3}
UPDATE_TOLERANCE = 5e-3


@pytest.fixture(scope="module")
def model(lab):
    """Returns the model's name in the lab. Both sides start from weights that are exact in fp16, as in Gemini's
    test."""
    torch.manual_seed(1912)
    sizes = {"n_embd": WIDTH, "n_layer": 2, "n_head": 4, "n_positions": LENGTH, "vocab_size": VOCABULARY}
    config = GPT2Config(**sizes, resid_pdrop=0, embd_pdrop=0, attn_pdrop=0, bos_token_id=0, eos_token_id=0)
    GPT2LMHeadModel(config).half().float().save_pretrained(lab.folder / "gemini")
    materials.make_small_tokenizer().save_pretrained(lab.folder / "gemini")
    return "gemini"


def token_ids(ranks):
    """Returns token ids of shape [step, rank, row, position]."""
    generators = [torch.Generator().manual_seed(3 * rank + 128) for rank in range(ranks)]
    return torch.stack([torch.randint(VOCABULARY, (STEPS, ROWS_PER_RANK, LENGTH), generator=g) for g in generators], 1)


@dataclass(frozen=True)
class Step:
    loss: float
    grad_norm: float
    weights: dict
    exp_avg: dict


def wide_layer_norm(norm, x):
    """Computes as a GPU does. On the CPU, PyTorch sums a norm's fp16 gradients in fp16, and is off by 0.5%."""
    weight, bias = norm.weight.float(), norm.bias.float()
    return torch.nn.functional.layer_norm(x.float(), norm.normalized_shape, weight, bias, norm.eps).half()


@functools.cache
def train_in_pytorch(folder, ranks, clip_norm, eps):
    """Returns the starting weights and each step."""
    whole = reference.load_model(folder)
    half = copy.deepcopy(whole).half()
    for module in half.modules():
        if isinstance(module, torch.nn.LayerNorm):
            module.forward = functools.partial(wide_layer_norm, module)
    masters = reference.trained_parameters(whole)
    optimizer = torch.optim.Adam(masters.values(), lr=RATE, eps=eps)
    start, steps = copy.deepcopy(masters), []
    for batches in token_ids(ranks):
        losses = [half(input_ids=ids, labels=ids, use_cache=False).loss for ids in batches]
        by_rank = [torch.autograd.grad(SCALE * loss, list(half.parameters())) for loss in losses]
        for master, *gradients in zip(masters.values(), *by_rank, strict=True):
            master.grad = sum(gradient / ranks for gradient in gradients).float() / SCALE
        norm = torch.nn.utils.clip_grad_norm_(masters.values(), clip_norm)
        optimizer.step()
        half.load_state_dict(whole.state_dict())
        weights = {name: master.detach().flatten().clone() for name, master in masters.items()}
        exp_avg = {name: optimizer.state[master]["exp_avg"].clone() for name, master in masters.items()}
        steps.append(Step((sum(losses) / ranks).item(), norm.item(), weights, exp_avg))
    return start, steps


def recipe_for(lab, ranks, placement):
    rows = [{"input_ids": ids, "labels": ids} for ids in token_ids(ranks).reshape(-1, LENGTH).tolist()]
    return {
        **layout(ranks, zero=3, micro_batch_size=ROWS_PER_RANK),
        **placed(placement),
        **loss_scale(dynamic=False, initial=SCALE),
        **RECOMPUTE,
        **NO_VALIDATION,
        "parallel.chunk_size": 5000,
        "data.train": materials.write_rows(lab.folder / f"gemini-{ranks}.jsonl", rows),
        "data.max_length": LENGTH,
        "train.epochs": 1,
        "train.batch_size": ranks * ROWS_PER_RANK,
        "train.clip_norm": CLIP_NORM,
        "optimizer.type": "adam",
        "optimizer.lr": RATE,
        "optimizer.betas": [0.9, 0.999],
        "optimizer.eps": 1e-8,
        "optimizer.weight_decay": 0,
        "schedule.type": "constant",
        "schedule.warmup_steps": 0,
    }


def pytorchs(run):
    keys = ("model.source", "parallel.ranks", "train.clip_norm", "optimizer.eps")
    return train_in_pytorch(*(run.settings[key] for key in keys))


def assert_step_agrees(run, row, step):
    """Uses the tolerances of Gemini's own test, and also compares the gradient norm."""
    torch.testing.assert_close(run.tensors(row["step"]), step.weights, rtol=1e-3, atol=4e-3)
    assert row["loss"] == pytest.approx(step.loss, rel=1e-5)
    assert row["grad_norm"] == pytest.approx(step.grad_norm, rel=1e-3)
    assert row["loss_scale"] == SCALE


def assert_gradients_agree(run, number, step):
    reference.assert_tensors_agree(run.tensors(number, "exp_avg"), step.exp_avg, tolerance=5e-3)


@pytest.mark.parametrize("ranks", [1, 2])
@pytest.mark.parametrize("placement", PLACEMENTS)
def test_geminis_case_follows_pytorch(lab, model, placement, ranks):
    changes = recipe_for(lab, ranks, placement)
    assert lab.check(model, changes)["parameters"] == 31_616
    run = lab.train(model, changes)
    _, steps = pytorchs(run)
    for row, step in zip(run.metrics(), steps, strict=True):
        assert_step_agrees(run, row, step)
    assert_gradients_agree(run, 1, steps[0])


@pytest.mark.parametrize(("placement", "ranks"), [("const", 2), ("auto", 1)])
def test_a_budget_that_evicts_follows_pytorch(lab, model, placement, ranks):
    roomy = recipe_for(lab, ranks, placement)
    tight = lab.with_min_budget(model, {**roomy, **STRICT})
    run = lab.train(model, tight)

    start, steps = pytorchs(run)
    for row, step in zip(run.metrics(), steps, strict=True):
        assert_step_agrees(run, row, step)
        assert_gradients_agree(run, row["step"], step)
        reference.assert_updates_agree(run.tensors(row["step"]), step.weights, start, UPDATE_TOLERANCE)
        assert row["grad_norm"] > 1.5 * STRICT["train.clip_norm"], "clipping never acted"
    for rank, unconstrained in zip(run.memory(), lab.train(model, roomy).memory(), strict=True):
        assert rank["evictions"] > unconstrained["evictions"]
        assert placement == "auto" or unconstrained["evictions"] == 0
        assert rank["gathered_bytes"] > unconstrained["gathered_bytes"]
        assert rank["peak_state_bytes"] <= tight["parallel.device_budget"] < unconstrained["peak_state_bytes"]


def test_the_bound_on_updates_catches_what_the_bound_on_weights_passes(lab, model):
    start, steps = train_in_pytorch(lab.model(model), 2, *STRICT.values())
    _, first_rank_alone = train_in_pytorch(lab.model(model), 1, *STRICT.values())

    never_updated = {name: weight.detach().flatten() for name, weight in start.items()}
    for wrong, right in (
        (never_updated, steps[2]),
        (steps[1].weights, steps[2]),
        (first_rank_alone[0].weights, steps[0]),
    ):
        torch.testing.assert_close(wrong, right.weights, rtol=1e-3, atol=4e-3)
        assert min(reference.update_errors(wrong, right.weights, start).values()) > 2 * UPDATE_TOLERANCE
