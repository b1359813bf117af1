"""The planner's estimate for each option of the dense parts, on deep models whose activations dominate."""

import families
import materials
import pytest
from families import FULL, SLIDING
from memory_checks import LONG, assert_estimate_is_accurate, train
from settings import BF16, LORA, RECOMPUTE, layout, pipeline

# The MLP is narrow, so that the other parts make most of the activations.
DEEP = {"num_hidden_layers": 12, "hidden_size": 64, "intermediate_size": 64, "num_attention_heads": 4, "head_dim": 32}
ALTERNATING = {"layer_types": [SLIDING, FULL] * 6}
GEMMA4 = {**ALTERNATING, "global_head_dim": 64, "num_kv_shared_layers": 0, "hidden_size_per_layer_input": 0}
MODELS = {
    "caps": ("gemma2", {}),
    "qk-norm": ("gemma3", ALTERNATING),
    "output-gate": ("qwen3.5", {"layer_types": [FULL] * 12}),
    "values-from-keys": ("gemma4", {**GEMMA4, "attention_k_eq_v": True, "num_global_key_value_heads": 4}),
    "shared-kv": ("gemma4", {**GEMMA4, "num_kv_shared_layers": 8}),
    "layer-inputs": ("gemma4", {**GEMMA4, "num_kv_shared_layers": 4, "hidden_size_per_layer_input": 128}),
}
METHODS = {
    "full": layout(1, zero=0, micro_batch_size=6),
    "lora-bf16": {**LORA, **BF16},
    "recompute": {**LORA, **RECOMPUTE},
    "pipeline": pipeline(2),
}
CASES = [
    pytest.param(model, method, marks=() if (model, method) == ("layer-inputs", "recompute") else pytest.mark.slow)
    for model in MODELS
    for method in METHODS
    if method != "pipeline" or model in ("shared-kv", "layer-inputs")
]


@pytest.mark.parametrize(("model", "method"), CASES)
def test_the_estimate_is_accurate(lab, model, method):
    family, changes = MODELS[model]
    name = f"deep-{model}"
    if not (lab.folder / name).exists():
        materials.write_model(name, lab.folder / name, families.config_of(family, **{**DEEP, **changes}))
    assert_estimate_is_accurate(lab, train(lab, METHODS[method], name, LONG))
