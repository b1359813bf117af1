"""The batched decoder on simulated GPUs: its answers, launches, syncs and memory."""

import json

import pytest
from materials import write_rows
from product import PROGRAMS, attempt, json_lines, trainyard
from settings import LORA, NO_VALIDATION, ON_GPUS, layout


def questions(tmp_path, count):
    rows = [{"question": "the slow train " * (1 + index % 3) + str(index)} for index in range(count)]
    return write_rows(tmp_path / f"{count}.jsonl", rows)


@pytest.mark.parametrize("gpu", ["t4", "h100"])
def test_a_token_takes_one_sync_and_as_many_launches_in_any_batch(simulated, tmp_path, gpu):
    tokens, layers, costs = 10, 24, {}
    for count in (2, 24):
        with simulated(gpu, values=False) as machine:
            for more in (0, tokens):
                trainyard("predict", "preset:qwen2.5-0.5b", questions(tmp_path, count), "--max-new-tokens", 8 + more)
        short, long = machine.reports()
        costs[count] = {key: (long[key] - short[key]) / tokens for key in ("launches", "syncs")}
    assert costs[2] == costs[24]
    assert costs[24]["syncs"] == 1
    assert layers < costs[24]["launches"] < 40 * layers


@pytest.mark.parametrize(
    ("gpu", "fault", "notice"),
    [
        ("t4", None, None),
        ("h100", None, None),
        ("h100", "skipped:aten::_flash_attention_forward", "Flash attention is off for generation"),
        ("t4", "skipped:aten::_efficient_attention_forward", "Memory-efficient attention is off for generation"),
    ],
)
def test_each_attention_kernel_predicts_as_the_cpu(lab, simulated, tmp_path, gpu, fault, notice):
    """The model has GQA, a sliding window shorter than the prompts, and a head_dim that suits every kernel."""
    command = ("predict", lab.model("mistral"), questions(tmp_path, 4), "--batch-size", 3, "--max-new-tokens", 4)
    expected = json_lines(trainyard(*command, "--precision", "fp32"))
    with simulated(gpu, fault=fault) as machine:
        result = attempt(PROGRAMS / "trainyard", *command, "--precision", "fp16")
    assert json_lines(result.stdout) == expected
    assert notice in result.stderr if notice else " off " not in result.stderr
    assert machine.reports()


def test_a_run_that_generates_stays_within_its_plan(lab, simulated):
    """The KV cache of these long answers outweighs a training step."""
    changes = {**NO_VALIDATION, **ON_GPUS, **LORA, **layout(2, 3, 1), "train.max_steps": 2, "train.precision": "bf16"}
    changes |= {"train.recompute": True, "data.max_length": 32, "generate.max_new_tokens": 2}
    changes |= {"generate.prompts": ["yard " * 700, "the slow train", "dawn"]}
    with simulated("rtx4090:2", values=False):
        recipe, run = lab.prepare("preset:llama2-7b", changes)
        plan = json.loads(trainyard("check", recipe, "--json"))
        training = json.loads(trainyard("check", recipe, "generate.prompts=[]", "--json"))
        trainyard("train", recipe)
    peak = max(rank["peak_bytes"] for rank in run.memory())
    assert plan["kv_cache_bytes_per_rank"] > 1e9
    assert training["peak_bytes_per_rank"] < peak <= plan["peak_bytes_per_rank"] < 1.1 * peak


def test_zero_3_gathers_once_for_all_tokens_if_the_weights_fit(lab, simulated):
    changes = {**NO_VALIDATION, **ON_GPUS, **layout(2, 3), "train.max_steps": 2, "generate.prompts": ["dawn"]}
    with simulated("rtx4090:2", values=False):
        runs = [lab.train_anew("preset:tiny-llama", {**changes, "generate.max_new_tokens": n}) for n in (1, 20)]
    short, long = ([rank["gathered_bytes"] for rank in run.memory()] for run in runs)
    assert short == long and min(long) > 0
    assert [len(run.events("answered")) for run in runs] == [2, 2]
