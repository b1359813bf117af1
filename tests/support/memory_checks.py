"""Trains deep, narrow models and compares their measured memory with the planner's estimate."""

import materials
import pytest
from settings import NO_VALIDATION
from transformers import GPT2Config, LlamaConfig

# Deep and narrow, so that the chunks in flight are a small part of the whole.
LAYERS, WIDTH, MLP_WIDTH, LORA_RANK = 48, 64, 128, 4
CHUNK = 22_000
CONFIGS = {
    "deep-llama": LlamaConfig(
        num_hidden_layers=LAYERS,
        hidden_size=WIDTH,
        intermediate_size=MLP_WIDTH,
        num_attention_heads=4,
        tie_word_embeddings=False,
        **materials.SHARED,
    ),
    "deep-gpt2": GPT2Config(n_layer=8, n_embd=WIDTH, n_head=4, **materials.SHARED),
}
SHORT, LONG = [9, 16, 5, 12, 7, 11] * 2, [400, 90, 250, 31, 170, 300] * 2


def recipe_for(lab, name, changes, lengths=SHORT):
    if not (lab.folder / name).exists():
        materials.write_model(name, lab.folder / name, CONFIGS[name])
    rows = materials.write_rows(lab.folder / f"rows-{max(lengths)}.jsonl", materials.token_rows(lengths, seed=1))
    steps = {"data.train": rows, "train.batch_size": 6, "train.epochs": 1, "checkpoint.every_steps": 0}
    return {**steps, **NO_VALIDATION, "parallel.chunk_size": CHUNK, **changes}


def train(lab, changes, name="deep-llama", lengths=SHORT):
    return lab.train(name, recipe_for(lab, name, changes, lengths))


def assert_estimate_is_accurate(lab, run):
    plan = lab.check(run.settings["model.source"].name, run.settings)
    assert plan["peak_bytes_per_rank"] == sum(plan["parts"].values())
    ranks = run.memory()
    tensors = plan["peak_bytes_per_rank"] - plan["parts"]["overhead"] - plan["parts"]["snapshot"]
    assert tensors == pytest.approx(max(rank["peak_tensor_bytes"] for rank in ranks), rel=0.1)
    assert plan["host_bytes_per_rank"] == pytest.approx(max(rank["peak_host_bytes"] for rank in ranks), rel=0.1)
    for rank in ranks:
        assert rank["estimated_tensor_bytes"] == pytest.approx(rank["peak_tensor_bytes"], rel=0.1)
        assert rank["estimated_bytes"] == pytest.approx(rank["peak_bytes"], rel=0.15)
    return plan
