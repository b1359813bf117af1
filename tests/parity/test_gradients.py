"""Every gradient equals transformers' and peft's, in every layout.

With Adam's first beta at 0 and no clipping, a checkpoint's `exp_avg` is the last step's gradient. The second step is
compared, at the first checkpoint's weights: LoRA's B is no longer zero there, and a stale gradient would show.
"""

import pytest
import reference
from settings import BF16, DROPOUT, LORA, MODELS, RECOMPUTE, layout

TWO_STEPS = {
    "train.max_steps": 2,
    "train.clip_norm": 0,
    "optimizer.betas": [0.0, 0.999],
    "schedule.type": "constant",
    "schedule.warmup_steps": 0,
}

LAYOUTS = {
    "zero-0": ("llama-tied", layout(2, zero=0, micro_batch_size=1)),
    "zero-1": ("llama-tied", layout(2, zero=1, micro_batch_size=2)),
    "zero-2": ("llama-tied", layout(2, zero=2, micro_batch_size=1)),
    "three-ranks-small-chunks": ("llama-biased", {**layout(3, zero=2), "parallel.chunk_size": 1024}),
    "fewer-samples-than-ranks": ("gpt2", {**layout(3, zero=2), "train.batch_size": 2}),
    "recompute": ("gpt2", {**layout(1, zero=0, micro_batch_size=2), **RECOMPUTE}),
    "lora-recompute": ("llama-biased", {**layout(2, zero=2, micro_batch_size=1), **LORA, **RECOMPUTE}),
    "lora-on-part-of-a-fused-matrix": ("llama-tied", {**LORA, "model.lora.targets": ["q_proj", "v_proj", "up_proj"]}),
}


def check_gradients(run, tolerance=reference.TOLERANCE):
    model = reference.model_for(run.settings, run.tensors(1))
    expected = reference.gradients(model, reference.batches(run.settings)[1])
    reference.assert_tensors_agree(run.tensors(2, "exp_avg"), expected, tolerance)


@pytest.mark.parametrize("method", [{}, LORA], ids=["full", "lora"])
@pytest.mark.parametrize("name", MODELS)
def test_gradients_equal_the_reference(lab, name, method):
    check_gradients(lab.train(name, {**TWO_STEPS, **method}))


@pytest.mark.parametrize("case", LAYOUTS)
def test_gradients_do_not_depend_on_the_layout(lab, case):
    name, changes = LAYOUTS[case]
    check_gradients(lab.train(name, {**TWO_STEPS, **changes}))


def test_bf16_gradients_are_near_the_fp32_reference(lab):
    # bf16 keeps 8 bits, so one rounding is off by up to 0.4%, and a gradient passes through dozens.
    check_gradients(lab.train("llama-tied", {**TWO_STEPS, **BF16, **layout(2, zero=2)}), tolerance=0.05)


@pytest.mark.parametrize("changes", [RECOMPUTE, layout(2, zero=2, micro_batch_size=1)], ids=["recompute", "two-ranks"])
def test_dropout_draws_the_same_masks_in_any_layout(lab, changes):
    plain = lab.train("gpt2", {**TWO_STEPS, **DROPOUT})
    other = lab.train("gpt2", {**TWO_STEPS, **DROPOUT, **changes})
    reference.assert_tensors_agree(other.tensors(2, "exp_avg"), plain.tensors(2, "exp_avg"))


@pytest.mark.parametrize("key", ["model.dropout", "model.lora.dropout"])
def test_dropout_changes_the_gradients(lab, key):
    without = lab.train("gpt2", {**TWO_STEPS, **LORA}).tensors(2, "exp_avg")
    dropped = lab.train("gpt2", {**TWO_STEPS, **LORA, key: 0.2}).tensors(2, "exp_avg")
    assert all(reference.difference(dropped[name], without[name]) > 0.01 for name in without)
