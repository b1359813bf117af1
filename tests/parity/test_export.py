"""transformers and peft load the exports and reproduce the checkpoint's validation loss."""

import contextlib
import json

import materials
import pytest
import reference
import torch
from peft import AutoPeftModelForCausalLM
from product import trainyard
from safetensors.torch import load_file
from settings import DROPOUT, LORA, layout

FULL_RUNS = {
    "llama-tied": ("llama-tied", layout(2, zero=2)),
    "llama-biased": ("llama-biased", layout(2, zero=2)),
    "gpt2": ("gpt2", {}),
}
LORA_RUNS = {
    "llama-lora": ("llama-tied", LORA),
    "gpt2-lora-dropout": ("gpt2", {**DROPOUT, **layout(2, zero=2)}),
}


@pytest.fixture(scope="module")
def short_chats(tmp_path_factory):
    """A preset's tokenizer is byte-level, so the longest rows would be truncated."""
    rows = [row for row in materials.chats(40, seed=3) if len(json.dumps(row)) < 1024][:21]
    file = materials.write_rows(tmp_path_factory.mktemp("data") / "short.jsonl", rows)
    return {"data.train": file, "data.validation": file}


def load_adapter(folder, beside_base):
    """The adapter names its base model by the folder's name alone."""
    with contextlib.chdir(beside_base):
        return AutoPeftModelForCausalLM.from_pretrained(folder, dtype=torch.float32).eval()


def export(run, folder, *options):
    trainyard("export", run.folder, "--out", folder / "export", *options)
    return folder / "export"


def check_validation_loss(model, exported, run, step):
    """The samples come from the export's own tokenizer and chat template."""
    manifest = json.loads((run.checkpoint(step) / "manifest.json").read_text())
    with torch.no_grad():
        loss = reference.score(model, reference.samples(run.settings, "validation", exported)).loss.item()
    assert loss == pytest.approx(manifest["validation_loss"], abs=reference.TOLERANCE)


@pytest.mark.parametrize("case", FULL_RUNS | LORA_RUNS)
def test_transformers_loads_the_hf_export(lab, case, tmp_path):
    run = lab.train(*(FULL_RUNS | LORA_RUNS)[case])
    exported = export(run, tmp_path, "--format", "hf", "--dtype", "fp32")
    check_validation_loss(reference.load_model(exported), exported, run, step=10)


@pytest.mark.parametrize("case", LORA_RUNS)
def test_peft_loads_the_adapter_of_a_chosen_epoch(lab, case, tmp_path):
    run = lab.train(*LORA_RUNS[case])
    exported = export(run, tmp_path, "--format", "peft", "--from", "epoch:1")
    check_validation_loss(load_adapter(exported, lab.folder), exported, run, step=5)


@pytest.mark.parametrize("preset", ["preset:tiny-llama", "preset:tiny-gpt2"])
def test_transformers_loads_an_exported_preset(lab, preset, short_chats, tmp_path):
    run = lab.train(preset, short_chats)
    exported = export(run, tmp_path, "--format", "hf")
    check_validation_loss(reference.load_model(exported), exported, run, step=10)


def test_peft_finds_the_base_of_an_adapter_on_a_preset(lab, short_chats, tmp_path):
    run = lab.train("preset:tiny-llama", {**short_chats, **LORA})
    exported = export(run, tmp_path, "--format", "peft")
    check_validation_loss(load_adapter(exported, exported), exported, run, step=10)


@pytest.mark.parametrize(("name", "dtype"), [("bf16", torch.bfloat16), ("fp16", torch.float16)])
def test_a_16_bit_export_is_the_master_weights_rounded_once(lab, name, dtype, tmp_path):
    run = lab.train(*FULL_RUNS["llama-biased"])
    exported = export(run, tmp_path, "--format", "hf", "--dtype", name)
    actual = {key: tensor.flatten() for key, tensor in load_file(exported / "model.safetensors").items()}
    expected = {key: master.to(dtype) for key, master in run.tensors(10).items()}
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)
