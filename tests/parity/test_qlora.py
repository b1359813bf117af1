"""QLoRA, compared with peft on a model whose matrices bitsandbytes has quantized to NF4."""

import json

import pytest
import reference
import torch
from adapters import check_exports, logits
from model_checks import TWO_STEPS, check_gradients
from product import Run, assert_same_run, trainyard, trainyard_fails
from quantized import whole_blocks_config, with_rounded_base
from settings import BF16, LORA, RECOMPUTE, layout, pipeline, placed
from transformers import LlamaForCausalLM

QLORA = {**LORA, "model.quantize": "nf4"}


@pytest.fixture(scope="module")
def base(lab):
    folder = lab.folder / "whole-blocks"
    torch.manual_seed(0)
    model = LlamaForCausalLM(whole_blocks_config())
    model.model.layers[0].mlp.up_proj.weight.data[:2] = 0
    model.save_pretrained(folder)
    reference.AutoTokenizer.from_pretrained(lab.model("llama-biased")).save_pretrained(folder)
    return folder.name


@pytest.mark.parametrize(
    ("changes", "tolerance"),
    [
        ({}, reference.TOLERANCE),
        ({**layout(3, zero=3), **placed("cpu"), **RECOMPUTE}, reference.TOLERANCE),
        (pipeline(2), reference.TOLERANCE),
        (BF16, 0.05),
    ],
    ids=["plain", "sharded", "pipeline", "bf16"],
)
def test_gradients_equal_pefts_on_bitsandbytes_values(lab, base, changes, tolerance, tmp_path):
    check_gradients(with_rounded_base(lab.train(base, {**TWO_STEPS, **QLORA, **changes}), tmp_path), tolerance)


@pytest.mark.slow
def test_dora_starts_from_the_quantized_norms_and_equals_peft(lab, base, tmp_path):
    # peft divides by zero on the rows of zeros in the first layer's up_proj.
    dora = {"model.lora.dora": True, "model.lora.targets": ["k_proj", "down_proj", "layers.1.mlp.up_proj"]}
    run = with_rounded_base(lab.train(base, {**TWO_STEPS, **QLORA, **dora}), tmp_path / "rounded")
    check_gradients(run)
    check_exports(run, 2, tmp_path)
    with torch.no_grad():
        start = reference.score(reference.load_model(tmp_path / "rounded"), reference.batches(run.settings)[0])
    assert run.metrics()[0]["loss"] == pytest.approx(start.loss.item(), abs=1e-5)


def test_an_export_holds_the_weights_that_were_trained_on(lab, base, tmp_path):
    run = lab.train(base, {**TWO_STEPS, **QLORA})
    expected = reference.model_for(with_rounded_base(run, tmp_path / "rounded").settings, run.tensors(2))
    trainyard("export", run.folder, "--format", "hf", "--out", tmp_path / "hf")
    reference.assert_tensors_agree(logits(reference.load_model(tmp_path / "hf")), logits(expected))
    assert "NF4" in trainyard_fails(0, "export", run.folder, "--format", "peft", "--out", tmp_path / "peft").stderr


def test_qlora_resumes_exactly_and_never_on_other_weights(lab, base, tmp_path):
    run = lab.train(base, {**TWO_STEPS, **QLORA})
    branch = Run(tmp_path / "branch", run.settings)
    start = ("resume", run.folder, "--from", "step:1", "--into", branch.folder)
    assert "model.quantize" in trainyard_fails(2, *start, "model.quantize=none").stderr
    trainyard(*start)
    assert_same_run(branch, run)


def test_the_plan_counts_four_and_a_half_bits_a_weight(lab):
    def peak(changes):
        recipe, _ = lab.prepare("preset:qwen2.5-0.5b", {**LORA, **BF16, **changes})
        return json.loads(trainyard("check", recipe, "--json"))["peak_bytes_per_rank"]

    matrices = 24 * 896 * (2 * 896 + 2 * 128 + 3 * 4864)
    assert peak({}) - peak(QLORA) == pytest.approx(matrices * (16 - 4.5) / 8, rel=0.01)


def test_qlora_needs_lora(lab):
    recipe, _ = lab.prepare("llama-tied", {"model.quantize": "nf4"})
    assert "Add model.lora" in trainyard_fails(2, "check", recipe).stderr
