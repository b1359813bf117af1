"""Narrow Qwen3.5 models whose layers are all linear attention."""

import materials
from transformers import AutoConfig


def write_linear_model(folder, layers, key_heads, value_heads, head_dim):
    config = AutoConfig.for_model(
        "qwen3_5_text",
        hidden_size=64,
        intermediate_size=128,
        num_hidden_layers=layers,
        layer_types=["linear_attention"] * layers,
        linear_num_key_heads=key_heads,
        linear_num_value_heads=value_heads,
        linear_key_head_dim=head_dim,
        linear_value_head_dim=head_dim,
        max_position_embeddings=32768,
        **materials.SHARED,
    )
    if not folder.exists():
        materials.write_model(folder.name, folder, config)
    return folder.name
