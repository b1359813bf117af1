"""Every gradient equals transformers' and peft's. test_layouts.py compares parallel layouts with one process.

With Adam's first beta at 0 and no clipping, a checkpoint's `exp_avg` is the last step's gradient. The second step is
compared, at the first checkpoint's weights: LoRA's B is no longer zero there, and a stale gradient would show.
"""

import pytest
import reference
from model_checks import TWO_STEPS, check_gradients
from settings import BF16, LORA, MODELS, layout, loss_scale, pipeline


@pytest.mark.parametrize("method", [{}, LORA], ids=["full", "lora"])
@pytest.mark.parametrize("name", MODELS)
def test_gradients_equal_the_reference(lab, name, method):
    check_gradients(lab.train(name, {**TWO_STEPS, **method}))


def test_lora_on_part_of_a_fused_matrix_equals_the_reference(lab):
    targets = {"model.lora.targets": ["q_proj", "v_proj", "up_proj"]}
    check_gradients(lab.train("llama-tied", {**TWO_STEPS, **LORA, **targets}))


def test_bf16_gradients_are_near_the_fp32_reference(lab):
    # bf16 keeps 8 bits, so one rounding is off by up to 0.4%, and a gradient passes through dozens.
    check_gradients(lab.train("llama-tied", {**TWO_STEPS, **BF16, **layout(2, zero=2)}), tolerance=0.05)


@pytest.mark.parametrize(
    ("name", "changes"), [("llama-tied", layout(2, zero=3)), ("gpt2", {**LORA, **pipeline(2)})], ids=["full", "lora"]
)
def test_fp16_gradients_are_near_the_fp32_reference(lab, name, changes):
    # Three more bits than bf16, so an eighth of its tolerance.
    check_gradients(lab.train(name, {**TWO_STEPS, **loss_scale(initial=1024), **changes}), tolerance=0.05 / 8)


@pytest.mark.parametrize("key", ["model.dropout", "model.lora.dropout"])
def test_dropout_changes_the_gradients(lab, key):
    without = lab.train("gpt2", {**TWO_STEPS, **LORA}).tensors(2, "exp_avg")
    dropped = lab.train("gpt2", {**TWO_STEPS, **LORA, key: 0.2}).tensors(2, "exp_avg")
    assert all(reference.difference(dropped[name], without[name]) > 0.01 for name in without)
