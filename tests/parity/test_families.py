"""Mistral and Qwen match transformers, as do all RoPE settings and the presets' shapes."""

import json

import materials
import memory_checks
import pytest
import reference
from materials import tokenizer_of
from model_checks import PROMPT, assert_logits_agree, check_generation, check_gradients, on_token_rows, with_config
from product import PROGRAMS, attempt, trainyard_fails
from settings import BF16, LORA, RECOMPUTE, layout
from transformers import MistralConfig, Qwen3Config

FAMILIES = ["mistral", "qwen2", "qwen3"]


@pytest.mark.parametrize("name", FAMILIES)
def test_gradients_of_packed_samples_equal_transformers(lab, name):
    check_gradients(lab.train(name, on_token_rows(lab)))


def test_lora_gradients_equal_peft_when_sharded_and_recomputed(lab):
    check_gradients(lab.train("qwen3", {**on_token_rows(lab), **LORA, **RECOMPUTE, **layout(2, zero=3)}))


# The last prompt fits in Mistral's sliding window, and the reply goes beyond it.
@pytest.mark.parametrize(
    ("name", "prompt"), [*((name, PROMPT) for name in FAMILIES), ("mistral", PROMPT[:60])], ids=len
)
def test_decoding_past_the_window_equals_transformers(lab, name, prompt, tmp_path):
    folder = lab.model(name)
    tokenizer = tokenizer_of(folder)
    ids = tokenizer(prompt)["input_ids"]
    assert len(ids) + 10 > materials.CONFIGS[name].sliding_window
    check_generation(folder, ["--raw"], ids, reference.load_model(folder), tokenizer, tmp_path, prompt)


YARN = {"factor": 3.0, "original_max_position_embeddings": 64}
ROTARY = {
    "yarn-old": {"rope_theta": 900, "rope_scaling": {"type": "yarn", "beta_fast": 4, "truncate": False, **YARN}},
    "yarn-scaled": {"rope_scaling": {"rope_type": "yarn", "mscale": 2.0, "mscale_all_dim": 0.5, **YARN}},
    "yarn-given": {"rope_parameters": {"rope_type": "yarn", "attention_factor": 0.8, "rope_theta": 50.0, **YARN}},
    "linear": {"rope_theta": 900, "rope_scaling": {"type": "linear", "factor": 2.5}},
    "dynamic": {"rope_theta": 900, "rope_scaling": {"type": "dynamic", "factor": 2.0}},
}


@pytest.mark.parametrize("case", ROTARY)
def test_rope_settings_equal_transformers(lab, case, tmp_path):
    folder = with_config(lab.model("llama-tied"), tmp_path / "model", ["rope_parameters"], **ROTARY[case])
    assert_logits_agree(folder, reference.load_model(folder), tmp_path)


def test_a_config_that_is_nested_without_end_is_rejected(lab, tmp_path):
    (tmp_path / "config.json").write_text('{"model_type": "llama", "x": ' + "[" * 200_000 + "]" * 200_000 + "}")
    recipe, _ = lab.prepare("llama-tied", {"model.source": tmp_path})
    assert "config.json: This is nested more than 100 deep" in trainyard_fails(2, "check", recipe).stderr


# The published models' parameter counts.
SHAPES = {
    "qwen2.5-0.5b": 494_032_768,
    "qwen2.5-1.5b": 1_543_714_304,
    "llama2-7b": 6_738_415_616,
    "llama2-13b": 13_015_864_320,
    "qwen1.5-14b": 14_167_290_880,
    "qwen1.5-32b": 32_512_218_112,
    "llama-65b": 65_285_660_672,
    "llama2-70b": 68_976_648_192,
}


@pytest.mark.parametrize("name", SHAPES)
def test_a_preset_has_the_real_models_parameters(lab, name):
    recipe, _ = lab.prepare(f"preset:{name}", {})
    # This test does not care whether the model fits this machine.
    plan = json.loads(attempt(PROGRAMS / "trainyard", "check", recipe, "--json").stdout)
    assert plan["parameters"] == SHAPES[name]


DEEP = {
    "num_hidden_layers": 8,
    "hidden_size": 64,
    "intermediate_size": 128,
    "num_attention_heads": 4,
    **materials.SHARED,
}
MEMORY = {
    "head-norms": (Qwen3Config(num_key_value_heads=2, head_dim=32, **DEEP), {}),
    "windows": (MistralConfig(num_key_value_heads=2, sliding_window=64, **DEEP), BF16),
    "lora-and-whole-modules": (
        Qwen3Config(num_key_value_heads=2, head_dim=16, tie_word_embeddings=True, **DEEP),
        {**LORA, "model.lora.targets": ["o_proj", "embed_tokens", "lm_head"], "model.lora.train_modules": ["mlp"]},
    ),
}


@pytest.mark.parametrize("case", MEMORY)
def test_the_memory_estimate_is_accurate_where_activations_dominate(lab, case):
    config, changes = MEMORY[case]
    materials.write_model(case, lab.folder / case, config)
    run = memory_checks.train(lab, changes, case, memory_checks.LONG)
    memory_checks.assert_estimate_is_accurate(lab, run)
    assert run.memory()[0]["peak_tensor_bytes"] > 2 * run.memory()[0]["peak_state_bytes"]
