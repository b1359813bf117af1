"""One row per tiny model of the newer families: its model_type, and a config with awkward settings.

Sizes are odd where the family allows, so that no world size divides them, and every default is moved. Windows are
shorter than most samples and longer than some.
"""

import copy

import pytest
from transformers import AutoConfig

# The embedding has padding rows. With a pad token, transformers would drop that row's gradient.
BASE = {
    "vocab_size": 331,
    "bos_token_id": 0,
    "eos_token_id": 2,
    "pad_token_id": None,
    "hidden_size": 36,
    "intermediate_size": 67,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    "rms_norm_eps": 1e-3,
}
SLIDING, FULL, LINEAR = "sliding_attention", "full_attention", "linear_attention"
DELTA_RULE = {
    "head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "linear_key_head_dim": 10,
    "linear_value_head_dim": 7,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 300.0,
        "partial_rotary_factor": 0.5,
        "mrope_section": [2, 1, 1],
        "mrope_interleaved": True,
    },
}
GEMMA = {"head_dim": 8, "sliding_window": 19}
GEMMA4 = {
    **GEMMA,
    "global_head_dim": 16,
    "num_hidden_layers": 4,
    "layer_types": [SLIDING, FULL] * 2,
    "vocab_size_per_layer_input": 331,
}
GRANITE = {"embedding_multiplier": 3.3, "residual_multiplier": 0.6, "attention_multiplier": 0.3, "logits_scaling": 1.7}
QWEN_EXPERTS = {"num_experts": 7, "num_experts_per_tok": 3, "moe_intermediate_size": 23}
LOCAL_EXPERTS = {"num_local_experts": 5, "num_experts_per_tok": 2, "intermediate_size": 29}
LONGROPE = {
    "rope_type": "longrope",
    "rope_theta": 500.0,
    "partial_rotary_factor": 0.75,
    "short_factor": [1.1, 1.3, 2.0],
    "long_factor": [1.5, 4.0, 9.0],
}

FAMILIES = {
    "qwen3.5": ("qwen3_5_text", {**DELTA_RULE, "num_hidden_layers": 3, "layer_types": [LINEAR, FULL, LINEAR]}),
    "gemma3": (
        "gemma3_text",
        {
            **GEMMA,
            "layer_types": [SLIDING, FULL],
            "query_pre_attn_scalar": 21,
            "rope_parameters": {
                SLIDING: {"rope_type": "default", "rope_theta": 90.0},
                FULL: {"rope_type": "linear", "factor": 3.0, "rope_theta": 7000.0},
            },
        },
    ),
    "gemma4": (
        "gemma4_text",
        {
            **GEMMA4,
            "num_kv_shared_layers": 2,
            "use_double_wide_mlp": True,
            "hidden_size_per_layer_input": 13,
            "final_logit_softcapping": 3.0,
        },
    ),
    "gemma4-moe": (
        "gemma4_text",
        {
            **GEMMA4,
            "num_hidden_layers": 2,
            "layer_types": [SLIDING, FULL],
            "hidden_size_per_layer_input": 0,
            "attention_k_eq_v": True,
            "num_global_key_value_heads": 1,
            "enable_moe_block": True,
            "num_experts": 5,
            "top_k_experts": 2,
            "moe_intermediate_size": 23,
        },
    ),
    "qwen3-moe": ("qwen3_moe", {**QWEN_EXPERTS, "head_dim": 8, "num_hidden_layers": 3, "mlp_only_layers": [1]}),
    "qwen3.5-moe": (
        "qwen3_5_moe_text",
        {**DELTA_RULE, **QWEN_EXPERTS, "layer_types": [LINEAR, FULL], "shared_expert_intermediate_size": 31},
    ),
    "granite-moe": ("granitemoe", {**GRANITE, **LOCAL_EXPERTS, "tie_word_embeddings": True}),
    "mixtral": ("mixtral", {**LOCAL_EXPERTS, "head_dim": 8, "sliding_window": 19}),
    "gpt-oss": (
        "gpt_oss",
        {
            **LOCAL_EXPERTS,
            "head_dim": 8,
            "sliding_window": 19,
            "swiglu_limit": 1.1,
            "rope_parameters": {
                "rope_type": "yarn",
                "rope_theta": 900.0,
                "factor": 4.0,
                "truncate": False,
                "original_max_position_embeddings": 256,
            },
        },
    ),
    "gemma2": (
        "gemma2",
        {**GEMMA, "query_pre_attn_scalar": 21, "attn_logit_softcapping": 1.5, "final_logit_softcapping": 3.0},
    ),
    "phi3": (
        "phi3",
        {
            "hidden_size": 48,
            "sliding_window": 19,
            "max_position_embeddings": 4096,
            "original_max_position_embeddings": 1024,
            "rope_parameters": LONGROPE,
        },
    ),
    "smollm3": (
        "smollm3",
        {"no_rope_layers": [1, 0], "use_sliding_window": True, "sliding_window": 19, "mlp_bias": True},
    ),
    "granite": ("granite", {**GRANITE, "attention_bias": True, "mlp_bias": True}),
    "olmo2": ("olmo2", {"attention_bias": True}),
}


def slow_except(quick, cases):
    """Returns pytest's parameters, of which only `quick` run without --all."""
    return [
        pytest.param(*(case if isinstance(case, tuple) else [case]), marks=[] if case in quick else pytest.mark.slow)
        for case in cases
    ]


EVERY_FAMILY = list(FAMILIES)
# Between them, these three have every kind of part.
MOSTLY_SLOW = slow_except(["qwen3.5-moe", "gemma4", "gpt-oss"], EVERY_FAMILY)


def config_of(name, **changes):
    model_type, settings = FAMILIES[name]
    return AutoConfig.for_model(model_type, **copy.deepcopy({**BASE, **settings, **changes}))
