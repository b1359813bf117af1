"""A tiny first-generation Qwen, made by renaming the tensors of an equivalent Qwen 2."""

import materials
import torch
from transformers import Qwen2Config

QWEN2_CONFIG = Qwen2Config(
    hidden_size=40,
    num_attention_heads=5,
    num_key_value_heads=5,
    rms_norm_eps=1e-4,
    rope_parameters={"rope_type": "default", "rope_theta": 700.0},
    **materials.LLAMA,
)
CONFIG = {
    "model_type": "qwen",
    "architectures": ["QWenLMHeadModel"],
    "auto_map": {"AutoModelForCausalLM": "modeling_qwen.QWenLMHeadModel"},
    "vocab_size": QWEN2_CONFIG.vocab_size,
    "hidden_size": 40,
    "intermediate_size": 2 * QWEN2_CONFIG.intermediate_size,
    "num_hidden_layers": 2,
    "num_attention_heads": 5,
    "kv_channels": 8,
    "layer_norm_epsilon": 1e-4,
    "rotary_emb_base": 700,
    "rotary_pct": 1.0,
    "no_bias": True,
    "seq_length": 1024,
    "max_position_embeddings": 8192,
    "use_dynamic_ntk": True,
    "use_logn_attn": True,
    "use_flash_attn": "auto",
    "tie_word_embeddings": False,
}
NAMES = {
    "model.embed_tokens": "transformer.wte",
    "model.layers": "transformer.h",
    "model.norm": "transformer.ln_f",
    "input_layernorm": "ln_1",
    "post_attention_layernorm": "ln_2",
    "self_attn.q_proj": "attn.c_attn",
    "self_attn.o_proj": "attn.c_proj",
    "gate_proj": "w2",
    "up_proj": "w1",
    "down_proj": "c_proj",
}


def renamed(tensors):
    result = {}
    for name, tensor in tensors.items():
        if "k_proj" in name or "v_proj" in name:
            continue
        parts = [tensors[name.replace("q_proj", f"{kind}_proj")] for kind in "qkv"] if "q_proj" in name else [tensor]
        new_name = name
        for old, new in NAMES.items():
            new_name = new_name.replace(old, new)
        result[new_name] = torch.cat(parts).detach()
    return result
