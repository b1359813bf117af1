"""Compares a run of objectives.settings_for() with another implementation, step by step.

Each step is repeated from the run's own weights, so that the two cannot drift apart.
"""

from dataclasses import dataclass

import pytest
import reference
import torch
from layout_checks import assert_gradients_agree


@dataclass(frozen=True)
class Expected:
    metrics: dict
    gradients: dict


def load_weights_before(model, run, step):
    """`model` must be as the recipe starts it. LoRA's A is random, and stays so in the first step while B is zero."""
    weights = run.tensors(max(step - 1, 1))
    if step == 1:
        is_new = "model.lora.adapter" not in run.settings
        weights = {name: each for name, each in weights.items() if is_new and "lora_A" in name}
    parameters = reference.trained_parameters(model)
    with torch.no_grad():
        for name, each in weights.items():
            parameters[name].copy_(each.view_as(parameters[name]))


def gradients_of(model):
    return reference.trained_parameters(
        model, lambda each: torch.zeros_like(each) if each.grad is None else each.grad.clone()
    )


def assert_metrics_agree(row, expected):
    assert {name: row.get(name) for name in expected} == pytest.approx(expected, abs=reference.TOLERANCE), row


def assert_steps_agree(run, steps):
    assert len(steps) == run.settings["train.max_steps"]
    for row, expected in zip(run.metrics(), steps, strict=True):
        assert_metrics_agree(row, expected.metrics)
        assert_gradients_agree(run.tensors(row["step"], "exp_avg"), expected.gradients, reference.TOLERANCE)
