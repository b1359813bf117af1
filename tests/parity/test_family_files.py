"""Weight files of mixtures of experts and vision-language models load, and export as they were published."""

import json
import shutil

import families
import materials
import pytest
import reference
import torch
from bitsandbytes.functional import dequantize_4bit, quantize_4bit
from model_checks import TWO_STEPS, on_token_rows
from product import trainyard, trainyard_fails
from published_files import (
    WRAPPERS,
    replace_tensors,
    tensors_in,
    with_prefixes,
    write_mxfp4_pair,
    write_vision_language_model,
)
from safetensors.torch import load_file
from settings import LORA, layout
from transformers import AutoModelForImageTextToText

IDS = torch.arange(5, 50)[None]


def slow_except(names, *quick):
    return [name if name in quick else pytest.param(name, marks=pytest.mark.slow) for name in names]


def export(source, folder, *options):
    trainyard("export", source, "--format", "hf", "--out", folder, *options)
    return folder


def assert_identical(actual, expected):
    assert actual.keys() == expected.keys()
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def logits(model):
    with torch.no_grad():
        return {"logits": model(input_ids=IDS).logits[0]}


def load_whole_model(folder):
    return reference.load_model(folder, AutoModelForImageTextToText)


@pytest.mark.parametrize("name", slow_except(families.FAMILIES, "mixtral"))
def test_an_untrained_export_has_the_published_tensors(lab, name, tmp_path):
    """transformers saves the published names, except that Qwen3.5's experts are published stacked."""
    base = reference.load_model(lab.model(name))
    exported = export(lab.model(name), tmp_path / "hf", "--max-shard-size", "40KB")
    assert_identical(tensors_in(exported), base.state_dict() if name == "qwen3.5-moe" else tensors_in(lab.model(name)))
    assert_identical(logits(reference.load_model(exported)), logits(base))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["qwen3-moe", "mixtral", "granite-moe"])
def test_files_may_have_the_names_in_memory(lab, name, tmp_path):
    stacked = shutil.copytree(lab.model(name), tmp_path / "stacked")
    replace_tensors(stacked, reference.load_model(stacked).state_dict())
    assert tensors_in(stacked).keys() != tensors_in(lab.model(name)).keys()
    assert_identical(tensors_in(export(stacked, tmp_path / "hf")), tensors_in(lab.model(name)))


@pytest.mark.slow
def test_a_text_model_may_have_the_prefix_of_a_vision_language_model(lab, tmp_path):
    prefixed = shutil.copytree(lab.model("qwen3.5"), tmp_path / "prefixed")
    tensors = reference.load_model(prefixed).state_dict()
    prefixes = {"model.": "model.language_model.", "": ""}
    replace_tensors(prefixed, {with_prefixes(key, prefixes): tensor for key, tensor in tensors.items()})
    assert_identical(tensors_in(export(prefixed, tmp_path / "hf")), tensors)


@pytest.mark.slow
def test_a_16_bit_export_keeps_the_decay_rates_in_fp32(lab, tmp_path):
    tensors = tensors_in(export(lab.model("qwen3.5"), tmp_path / "hf", "--dtype", "bf16"))
    name = "model.layers.0.linear_attn.A_log"
    assert tensors["lm_head.weight"].dtype == torch.bfloat16
    assert torch.equal(tensors[name], reference.load_model(lab.model("qwen3.5")).state_dict()[name])


@pytest.mark.slow
def test_nf4_rounds_experts_that_are_stored_apart_as_one_tensor(lab, tmp_path):
    config = families.config_of("mixtral", hidden_size=48, intermediate_size=20)
    materials.write_model("mixtral", tmp_path / "base", config)
    qlora = {**TWO_STEPS, **LORA, "model.quantize": "nf4", "model.lora.targets": ["q_proj"]}
    run = lab.train("mixtral", {**qlora, "model.source": tmp_path / "base"})
    exported = reference.load_model(export(run.folder, tmp_path / "hf")).state_dict()
    stacked = {
        key: each for key, each in reference.load_model(tmp_path / "base").state_dict().items() if each.ndim == 3
    }
    assert len(stacked) == 4
    for key, each in stacked.items():
        rounded = dequantize_4bit(*quantize_4bit(each.view(-1, 64), blocksize=64, quant_type="nf4"))
        torch.testing.assert_close(exported[key], rounded.view_as(each), rtol=0, atol=1e-6)


@pytest.mark.parametrize("name", slow_except(WRAPPERS, "gemma3"))
def test_a_fine_tuned_vision_language_model_keeps_its_other_weights(lab, name, tmp_path):
    base = write_vision_language_model(name, tmp_path / "base")
    run = lab.train(name, {**on_token_rows(lab), "model.source": base})
    whole = load_whole_model(base)
    first_loss = reference.score(whole, reference.batches(run.settings)[0]).loss.item()
    assert run.metrics()[0]["loss"] == pytest.approx(first_loss, abs=reference.TOLERANCE)

    exported = export(run.folder, tmp_path / "hf", "--max-shard-size", "100KB")
    before, after = tensors_in(base), tensors_in(exported)
    assert after.keys() == before.keys()
    others = [key for key, tensor in before.items() if tensor.dtype == torch.bfloat16]
    assert_identical({key: after[key] for key in others}, {key: before[key] for key in others})
    assert (exported / "preprocessor_config.json").read_text() == (base / "preprocessor_config.json").read_text()
    assert json.loads((exported / "processor_config.json").read_text()) == {"image_seq_length": 4}

    state = whole.state_dict()
    for key, trained in run.tensors(2).items():
        state[key].copy_(trained.view_as(state[key]))
    reference.assert_tensors_agree(logits(load_whole_model(exported)), logits(whole))
    reference.assert_tensors_agree(logits(reference.load_model(exported)), logits(whole))


@pytest.mark.slow
@pytest.mark.parametrize("name", ["gemma3", "qwen3.5"])
def test_lora_that_unties_the_head_unties_it_for_both_of_transformers_classes(lab, name, tmp_path):
    base = write_vision_language_model(name, tmp_path / "base")
    run = lab.train(name, {**TWO_STEPS, **LORA, "model.lora.train_modules": ["lm_head"], "model.source": base})
    exported = export(run.folder, tmp_path / "hf")
    file = tmp_path / "logits.safetensors"
    answer = json.loads(trainyard("generate", run.folder, "the train", "--device", "cpu", "--json", "--logits", file))
    for model in load_whole_model(exported), reference.load_model(exported):
        with torch.no_grad():
            found = model(input_ids=torch.tensor([answer["prompt_ids"]])).logits[0]
        reference.assert_tensors_agree({"logits": found}, load_file(file))


@pytest.mark.slow
def test_the_export_needs_the_vision_weights_that_the_run_started_with(lab, tmp_path):
    base = write_vision_language_model("gemma3", tmp_path / "base")
    run = lab.train("gemma3", {**TWO_STEPS, "model.source": base})
    command = ["export", run.folder, "--format", "hf", "--out", tmp_path / "hf"]
    moved = base.rename(tmp_path / "moved")
    assert "no longer in" in trainyard_fails(2, *command).stderr

    tensors = tensors_in(shutil.copytree(moved, base))
    tensors["multi_modal_projector.mm_input_projection_weight"] += 1
    replace_tensors(base, tensors)
    assert "not those that the run started from" in trainyard_fails(2, *command).stderr
    assert not (tmp_path / "hf").exists()
    trainyard(*command, "--base-model", moved)


@pytest.fixture(scope="module")
def mxfp4(lab):
    write_mxfp4_pair(lab.folder / "mxfp4", lab.folder / "mxfp4-dequantized")
    return lab.folder / "mxfp4", lab.folder / "mxfp4-dequantized"


def test_mxfp4_exports_as_transformers_dequantizes_it(mxfp4, tmp_path):
    packed, plain = mxfp4
    exported = export(packed, tmp_path / "hf")
    assert_identical(tensors_in(exported), tensors_in(plain))
    assert_identical(logits(reference.load_model(exported)), logits(reference.load_model(plain)))


@pytest.mark.slow
@pytest.mark.parametrize("changes", [{}, LORA], ids=["trained", "frozen"])
def test_shards_of_mxfp4_train_like_the_dequantized_model(lab, mxfp4, changes, tmp_path):
    packed, plain = mxfp4
    run = lab.train(packed.name, {**on_token_rows(lab), **changes, **layout(3, zero=3)})
    expected = lab.train(plain.name, {**on_token_rows(lab), **changes})
    reference.assert_tensors_agree(run.tensors(2, "exp_avg"), expected.tensors(2, "exp_avg"))
    exports = [export(each.folder, tmp_path / each.folder.name) for each in (run, expected)]
    reference.assert_tensors_agree(*(logits(reference.load_model(folder)) for folder in exports), 1e-3)


@pytest.mark.slow
def test_generation_from_packed_mxfp4(mxfp4, tmp_path):
    packed, plain = mxfp4
    file = tmp_path / "logits.safetensors"
    options = ["--device", "cpu", "--precision", "fp32", "--max-new-tokens", 1, "--json", "--logits", file]
    ids = json.loads(trainyard("generate", packed, "the slow train", *options))["prompt_ids"]
    with torch.no_grad():
        expected = reference.load_model(plain)(input_ids=torch.tensor([ids])).logits[0]
    reference.assert_tensors_agree(load_file(file), {"logits": expected})


@pytest.mark.slow
@pytest.mark.parametrize("change", ["model.lora.dora=true", "model.balance_loss=0.5"])
def test_a_resume_cannot_change_what_is_trained(lab, change, tmp_path):
    run = lab.train("mixtral", {**TWO_STEPS, **LORA, "model.lora.targets": ["q_proj"]})
    result = trainyard_fails(2, "resume", run.folder, "--into", tmp_path / "branch", "train.max_steps=3", change)
    assert f"[{change.partition('=')[0]}] The checkpoint was trained with" in result.stderr
