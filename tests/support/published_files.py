"""Tiny vision-language checkpoints and MXFP4 files, with the names that published models have."""

import json

import families
import materials
import torch
from safetensors.torch import load_file, save_file
from transformers import AutoConfig, AutoModelForImageTextToText
from transformers.integrations.mxfp4 import convert_moe_packed_tensors

TOWER = {"hidden_size": 16, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 2}
QWEN_VISION = {
    "vision_config": {"depth": 1, "hidden_size": 16, "intermediate_size": 8, "num_heads": 2, "out_hidden_size": 36}
}
GEMMA4_TOWERS = {
    "vision_config": {**TOWER, "num_key_value_heads": 2, "head_dim": 8, "position_embedding_size": 16},
    "audio_config": {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2, "output_proj_dims": 8},
}
# By the text model's row in FAMILIES.
WRAPPERS = {
    "qwen3.5": ("qwen3_5", {**QWEN_VISION, "tie_word_embeddings": True}),
    "qwen3.5-moe": ("qwen3_5_moe", QWEN_VISION),
    "gemma3": ("gemma3", {"vision_config": {**TOWER, "image_size": 8, "patch_size": 2}, "mm_tokens_per_image": 4}),
    "gemma4": ("gemma4", GEMMA4_TOWERS),
}
GEMMA3_PREFIXES = {
    "model.language_model.": "language_model.model.",
    "lm_head.": "language_model.lm_head.",
    "model.": "",
}
# Published files have these, and transformers ignores them.
IGNORED = {
    "qwen3.5": "mtp.fc.weight",
    "qwen3.5-moe": "mtp.layers.0.mlp.experts.0.up_proj.weight",
    "gemma4": "model.language_model.layers.3.self_attn.k_proj.weight",
}


def tensors_in(folder):
    return {name: tensor for file in folder.glob("model*.safetensors") for name, tensor in load_file(file).items()}


def replace_tensors(folder, tensors):
    copies = {name: tensor.contiguous().clone() for name, tensor in tensors.items()}
    save_file(copies, folder / "model.safetensors", {"format": "pt"})


def with_prefixes(name, prefixes):
    old = next(prefix for prefix in prefixes if name.startswith(prefix))
    return prefixes[old] + name.removeprefix(old)


def write_vision_language_model(name, folder, **changes):
    """The towers are bf16 beside a text model in fp32, so a conversion of either would show."""
    torch.manual_seed(0)
    model_type, settings = WRAPPERS[name]
    text = families.config_of(name, pad_token_id=330).to_dict()
    model = AutoModelForImageTextToText.from_config(
        AutoConfig.for_model(model_type, text_config=text, **{**settings, **changes})
    )
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_(mean=0.5 if parameter.ndim == 1 else 0.0, std=0.15)
    model.save_pretrained(folder)
    materials.make_tokenizer().save_pretrained(folder)
    (folder / "preprocessor_config.json").write_text('{"image_mean": [0.25, 0.5, 0.75]}')
    (folder / "processor_config.json").write_text('{"image_seq_length": 4, "chat_template": "outdated"}')

    tensors = {
        key: tensor if "language_model" in key or "lm_head" in key else tensor.bfloat16()
        for key, tensor in model.state_dict().items()
        if key != "lm_head.weight" or not model.config.tie_word_embeddings
    }
    if name in IGNORED:
        tensors[IGNORED[name]] = torch.randn(3, 5).bfloat16()
    if name == "gemma3":
        tensors = {with_prefixes(key, GEMMA3_PREFIXES): tensor for key, tensor in tensors.items()}
    replace_tensors(folder, tensors)
    return folder


def write_mxfp4_pair(packed, plain):
    """Writes a gpt-oss with random MXFP4 experts, and the same model as transformers dequantizes it."""
    for folder in packed, plain:
        materials.write_model("gpt-oss", folder, families.config_of("gpt-oss", hidden_size=96, intermediate_size=64))
    stored, dequantized = tensors_in(packed), tensors_in(plain)
    for name in [name for name, tensor in stored.items() if tensor.ndim == 3]:
        experts, inputs, outputs = stored.pop(name).shape
        blocks = stored[f"{name}_blocks"] = torch.randint(256, (experts, outputs, inputs // 32, 16), dtype=torch.uint8)
        scales = stored[f"{name}_scales"] = torch.randint(120, 124, blocks.shape[:-1], dtype=torch.uint8)
        dequantized[name] = convert_moe_packed_tensors(blocks, scales, dtype=torch.float32)
    replace_tensors(packed, stored)
    replace_tensors(plain, dequantized)
    config = json.loads((packed / "config.json").read_text())
    (packed / "config.json").write_text(json.dumps({**config, "quantization_config": {"quant_method": "mxfp4"}}))
