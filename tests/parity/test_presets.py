"""Each preset of a real model has as many parameters as transformers builds from its config."""

import json
import re
from pathlib import Path

import pytest
import torch
from product import PROGRAMS, attempt
from transformers import AutoConfig, AutoModelForCausalLM

FAMILIES = Path(__file__).resolve().parents[2] / "core/model/families"
PRESETS = {
    name: (re.search(r'\.model_type = "(\w+)"', source)[1], json.loads(config))
    for source in map(Path.read_text, sorted(FAMILIES.glob("*.cpp")))
    for name, config in re.findall(r'\{"([\w.-]+)",\s+R"\((\{"vocab_size".*?)\)"', source, re.DOTALL)
}


def test_the_current_models_have_presets():
    assert {"qwen3.5-0.8b", "gemma4-e2b", "gpt-oss-20b", "mixtral-8x7b", "olmo2-1b"} <= PRESETS.keys()


@pytest.mark.slow
@pytest.mark.parametrize("name", PRESETS)
def test_a_preset_has_the_parameters_that_transformers_builds(lab, name):
    model_type, config = PRESETS[name]
    with torch.device("meta"):
        model = AutoModelForCausalLM.from_config(AutoConfig.for_model(model_type, **config))
    # Trainyard counts what the weight files hold, which includes Gemma 4's one stored buffer for each layer.
    stored = {id(tensor): tensor.numel() for tensor in model.state_dict(keep_vars=True).values()}
    recipe, _ = lab.prepare(f"preset:{name}", {})
    # This test does not care whether the model fits this machine.
    plan = json.loads(attempt(PROGRAMS / "trainyard", "check", recipe, "--json").stdout)
    assert plan["parameters"] == sum(stored.values())
