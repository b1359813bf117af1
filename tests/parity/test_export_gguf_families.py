"""llama.cpp computes each family's GGUF export as transformers computes the model, or the export names the setting."""

import json

import families
import gguf
import materials
import pytest
import reference
import torch
from families import FULL, LINEAR, SLIDING
from gguf_checks import export, field
from gguf_materials import ROWS, gemma_tokenizer, silence_rows_that_are_no_text, write_byte_level
from gguf_readers import llama_cpp, ollama
from product import trainyard, trainyard_fails
from settings import LORA
from tokenizer_materials import PROSE
from transformers import AutoModelForImageTextToText, Gemma3Config, LlamaConfig, Qwen2Config

YARN = families.FAMILIES["gpt-oss"][1]["rope_parameters"]
LONGROPE = families.LONGROPE
# What each family's awkward config needs for llama.cpp to run it.
RUNNABLE = {
    "qwen3.5": {"linear_value_head_dim": 10},
    "qwen3.5-moe": {"linear_value_head_dim": 10},
    "qwen3-moe": {"mlp_only_layers": [], "norm_topk_prob": True},
    "mixtral": {"sliding_window": None},
    "gpt-oss": {"swiglu_limit": 7.0, "rope_parameters": YARN | {"truncate": True}},
    "phi3": {"sliding_window": None},
    "olmo2": {"attention_bias": False},
    "smollm3": {"num_hidden_layers": 5, "no_rope_layers": None, "use_sliding_window": False, "mlp_bias": False},
}
VARIANTS = {
    "gemma2-27b-depth": ("gemma2", {"num_hidden_layers": 46}),
    "gemma3-27b-depth": ("gemma3", {"num_hidden_layers": 62, "layer_types": None, "query_pre_attn_scalar": 384}),
    "gemma3-capped": ("gemma3", {"final_logit_softcapping": 2.0}),
    "gemma3-no-window": ("gemma3", {"layer_types": [FULL] * 2, "tie_word_embeddings": False}),
    "gpt-oss-tied-unbiased": ("gpt-oss", {"tie_word_embeddings": True, "attention_bias": False}),
    # The experts are converted in several pieces.
    "gpt-oss-wide": ("gpt-oss", {"hidden_size": 320, "intermediate_size": 400}),
    "smollm3-as-llama": ("smollm3", {"no_rope_layers": [1] * 5, "mlp_bias": True}),
}
QUICK = {"gemma4", "qwen3.5-moe", "gpt-oss"}
CASES = {name: (name, {}) for name in families.FAMILIES} | VARIANTS


def runnable_config(family, **changes):
    return families.config_of(family, **RUNNABLE.get(family, {}) | changes)


def write(folder, config):
    materials.write_model("", folder, config)
    return folder


def assert_same_probabilities(file, model, *options, tolerance=2e-4, steps=3):
    """Compares the prompt's last position, beyond every sliding window, and then steps through llama.cpp's cache."""
    ids = materials.token_rows([70], seed=1)[0]["input_ids"]
    rows = model.config.get_text_config().vocab_size
    with llama_cpp(file, *options) as server:
        # Force a letter, since llama.cpp reports nothing for a partial UTF-8 character.
        reply = server.continue_greedily(ids, steps, n_probs=rows, logit_bias=[["e", 1000]])
    found = torch.zeros(steps, rows)
    for step, position in zip(found, reply["completion_probabilities"], strict=True):
        for entry in position["top_logprobs"]:
            step[entry["id"]] = entry["logprob"]
    with torch.no_grad():
        expected = model(input_ids=torch.tensor([ids + reply["tokens"][:-1]])).logits[0, -steps:].log_softmax(1)
    # llama.cpp computes GELU with an fp16 lookup table.
    if "gemma" in model.config.model_type:
        tolerance = max(tolerance, 5e-3)
    torch.testing.assert_close(found, expected, rtol=0, atol=tolerance)


@pytest.mark.parametrize("case", [pytest.param(c, marks=[] if c in QUICK else pytest.mark.slow) for c in CASES])
def test_llama_cpp_agrees_with_transformers(case, tmp_path):
    family, changes = CASES[case]
    source = write(tmp_path / "model", runnable_config(family, **changes))
    report = export(source, tmp_path / "model.gguf")
    assert report["difference"]["logits"] < 1e-4
    assert_same_probabilities(tmp_path / "model.gguf", reference.load_model(source))


@pytest.mark.slow
def test_qwen2_with_rope_factors_falls_back_to_llama(tmp_path):
    source = write(tmp_path / "model", Qwen2Config(rope_parameters=YARN, **materials.GROUPED))
    export(source, tmp_path / "model.gguf")
    assert field(tmp_path / "model.gguf", "general.architecture") == "llama"
    assert_same_probabilities(tmp_path / "model.gguf", reference.load_model(source))


@pytest.mark.parametrize("architecture", ["phi3", "llama"])
@pytest.mark.slow
def test_a_long_context_gets_the_long_factors(architecture, tmp_path):
    whole_heads = LONGROPE | {"partial_rotary_factor": 1.0, "original_max_position_embeddings": 32}
    config = {
        "phi3": runnable_config("phi3", original_max_position_embeddings=32),
        "llama": LlamaConfig(rope_parameters=whole_heads, **materials.GROUPED),
    }[architecture]
    source = write(tmp_path / "model", config)
    assert "context above 32 tokens" in export(source, tmp_path / "model.gguf")["notices"][0]
    longer = ["--override-kv", f"{architecture}.context_length=int:1024"]
    assert_same_probabilities(tmp_path / "model.gguf", reference.load_model(source), *longer)


@pytest.mark.slow
def test_gpt_oss_says_that_llama_cpp_truncates_yarn(tmp_path):
    source = write(tmp_path / "model", runnable_config("gpt-oss", rope_parameters=YARN))
    assert "as if truncate were true" in export(source, tmp_path / "model.gguf")["notices"][0]
    truncated = write(tmp_path / "truncated", runnable_config("gpt-oss"))
    assert_same_probabilities(tmp_path / "model.gguf", reference.load_model(truncated))


@pytest.mark.slow
def test_the_text_model_of_a_vision_language_checkpoint(tmp_path):
    text = reference.load_model(write(tmp_path / "text", runnable_config("gemma3")))
    vision = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    config = Gemma3Config(text_config=text.config, vision_config=vision | {"image_size": 32}, mm_tokens_per_image=4)
    model = AutoModelForImageTextToText.from_config(config).eval()
    model.model.language_model.load_state_dict(text.model.state_dict())
    model.save_pretrained(tmp_path / "model")
    materials.make_tokenizer().save_pretrained(tmp_path / "model")
    export(tmp_path / "model", tmp_path / "model.gguf")
    assert_same_probabilities(tmp_path / "model.gguf", model)


@pytest.mark.slow
def test_lora_on_the_experts_is_merged(lab, tmp_path):
    run = lab.train("granite-moe", {**LORA, "train.max_steps": 3})
    export(run.folder, tmp_path / "model.gguf")
    trainyard("export", run.folder, "--format", "hf", "--dtype", "f32", "--out", tmp_path / "hf")
    assert_same_probabilities(tmp_path / "model.gguf", reference.load_model(tmp_path / "hf"))


# Ollama has its own code for these, with the released Gemma 3's layer pattern and local RoPE base built in.
GEMMA3_ROPES = {
    FULL: {"rope_type": "default", "rope_theta": 7000.0},
    SLIDING: {"rope_type": "default", "rope_theta": 1e4},
}
IN_OLLAMA = {name: {} for name in ("gemma4", "gemma4-moe", "gpt-oss", "qwen3-moe", "qwen3.5", "qwen3.5-moe")} | {
    # With sharper attention, six layers would amplify the rounding of the KV cache.
    "gemma3": {
        "num_hidden_layers": 6,
        "layer_types": None,
        "query_pre_attn_scalar": 200,
        "rope_parameters": GEMMA3_ROPES,
    }
}


@pytest.fixture(scope="module")
def ollama_server(tmp_path_factory):
    with ollama(tmp_path_factory.mktemp("ollama")) as server:
        yield server


@pytest.mark.parametrize("family", IN_OLLAMA)
@pytest.mark.slow
def test_ollama_agrees_with_transformers(ollama_server, family, tmp_path):
    rows = {"vocab_size": ROWS} | ({"vocab_size_per_layer_input": ROWS} if "gemma4" in family else {})
    source = write(tmp_path / "model", runnable_config(family, **rows, **IN_OLLAMA[family]))
    if "gemma" in family:
        (source / "chat_template.jinja").unlink()
        gemma_tokenizer(tmp_path).save_pretrained(source)
    else:
        write_byte_level(source, {"gpt-oss": "gpt-4o", "qwen3-moe": "qwen2"}.get(family, "qwen35"))
    silence_rows_that_are_no_text(source)
    ollama_server.create("family", export(source, tmp_path / "model.gguf")["files"][1])
    prompt = " ".join(PROSE[:4])[:200]
    options = {"num_predict": 1, "num_thread": 1, "num_ctx": 512}
    asked = {"raw": True, "stream": False, "logprobs": True, "top_logprobs": 20, "keep_alive": 0}
    reply = ollama_server.ask("/api/generate", model="family", prompt=prompt, options=options, **asked)
    ids = materials.tokenizer_of(source).encode(prompt)
    assert reply["prompt_eval_count"] == len(ids)
    # Ollama's sliding window does not count the query's own token.
    config = json.loads((source / "config.json").read_text())
    if config.get("sliding_window"):
        (source / "config.json").write_text(json.dumps(config | {"sliding_window": config["sliding_window"] + 1}))
    with torch.no_grad():
        expected = reference.load_model(source)(input_ids=torch.tensor([ids])).logits[0, -1].log_softmax(0)
    found = torch.tensor([entry["logprob"] for entry in reply["logprobs"][0]["top_logprobs"]])
    # Ollama's KV cache is in fp16.
    torch.testing.assert_close(found, expected.topk(20).values, rtol=0, atol=1e-2)


WIDE = {"hidden_size": 64, "intermediate_size": 64, "moe_intermediate_size": 32, "shared_expert_intermediate_size": 32}


@pytest.mark.parametrize("family", ["qwen3.5-moe", "gpt-oss", "gemma4-moe"])
@pytest.mark.slow
def test_small_tensors_stay_fp32_and_the_others_are_rounded_as_by_the_gguf_package(family, tmp_path):
    source = write(tmp_path / "model", runnable_config(family, **WIDE))
    export(source, tmp_path / "f32.gguf")
    exact = {tensor.name: tensor.data for tensor in gguf.GGUFReader(tmp_path / "f32.gguf").tensors}
    small = ("norm", "bias", "scale", "gate_inp", "sinks", "rope_freqs", "ssm_a", "ssm_beta", "conv1d")
    kind = gguf.GGMLQuantizationType
    for dtype in (kind.BF16, kind.Q8_0):
        file = tmp_path / f"{dtype.name.lower()}.gguf"
        export(source, file, file.stem)
        for tensor in gguf.GGUFReader(file).tensors:
            values = exact[tensor.name]
            unfit = dtype == kind.Q8_0 and values.shape[-1] % 32
            is_small = any(word in tensor.name for word in small)
            assert tensor.tensor_type == (kind.F32 if is_small else kind.F16 if unfit else dtype), tensor.name
            assert tensor.data.tobytes() == gguf.quantize(values, tensor.tensor_type).tobytes(), tensor.name
        with llama_cpp(file) as server:
            assert len(server.continue_greedily([5, 6, 7], 2, logit_bias=[["e", 1000]])["tokens"]) == 2


SCALED_SLIDING = {kind: {"rope_type": "linear", "factor": 2.0, "rope_theta": 90.0} for kind in (SLIDING, FULL)}
REFUSED = [
    ("qwen3-moe", {"norm_topk_prob": False}, "norm_topk_prob"),
    ("qwen3-moe", {"mlp_only_layers": [1]}, "mlp_only_layers"),
    ("qwen3-moe", {"attention_bias": True}, "attention_bias"),
    ("qwen3-moe", {"rope_parameters": YARN}, "truncate"),
    ("qwen3.5", {"linear_value_head_dim": 7}, "linear_value_head_dim"),
    ("qwen3.5", {"layer_types": [FULL, LINEAR, LINEAR]}, "layer_types"),
    ("gemma2", {"tie_word_embeddings": False}, "tie_word_embeddings"),
    ("gemma2", {"attn_logit_softcapping": None}, "attn_logit_softcapping"),
    ("gemma2", {"layer_types": [FULL] * 2}, "sliding_attention"),
    ("gemma3", {"layer_types": [FULL, SLIDING]}, "layer_types"),
    ("gemma3", {"layer_types": [SLIDING] * 2}, "full_attention"),
    ("gemma3", {"rope_parameters": SCALED_SLIDING}, "rope_type"),
    ("gemma4", {"layer_types": [FULL, SLIDING, SLIDING, FULL]}, "num_kv_shared_layers"),
    ("gpt-oss", {"swiglu_limit": 1.1}, "swiglu_limit"),
    ("gpt-oss", {"rope_parameters": YARN | {"beta_fast": 4.0}}, "beta_fast"),
    ("granite", {"residual_multiplier": 0.0}, "residual_multiplier"),
    ("phi3", {"head_dim": 16, "rope_parameters": None}, "head_dim"),
    ("smollm3", {"no_rope_layers": [1, 0, 1, 1, 1]}, "no_rope_layers"),
    ("smollm3", {"mlp_bias": True}, "mlp_bias"),
]


@pytest.mark.parametrize(
    ("family", "changes", "named"),
    [pytest.param(*row, marks=pytest.mark.slow if i else []) for i, row in enumerate(REFUSED)],
)
def test_a_setting_that_llama_cpp_would_ignore_is_refused_by_name(family, changes, named, tmp_path):
    source = write(tmp_path / "model", runnable_config(family, **changes))
    result = trainyard_fails(2, "export", source, "--format", "gguf", "--out", tmp_path / "out/model.gguf")
    assert "llama.cpp cannot run" in result.stderr and named in result.stderr
    assert not (tmp_path / "out").exists()
