"""Wide heads, capped scores and sinks on simulated GPUs: their results, fallbacks and launches."""

import families
import materials
import pytest
from model_checks import check_gradients, on_token_rows
from product import PROGRAMS, attempt, json_lines, trainyard
from settings import ON_GPUS

pytestmark = pytest.mark.slow

# Every size is a multiple of 8, so that the fused kernels run.
ALIGNED = {"hidden_size": 32, "intermediate_size": 40, "num_attention_heads": 4}
MODELS = {
    "gemma4": {"head_dim": 256, "global_head_dim": 512, "hidden_size_per_layer_input": 8},
    "gemma2": {"head_dim": 256},
    "qwen3.5": {"head_dim": 32, "layer_types": [families.FULL] * 3},
    "gpt-oss": {"head_dim": 64},
}


def questions(tmp_path, count):
    """Some are longer than the sliding window."""
    rows = [{"question": "the slow train " * (1 + 4 * (index % 3)) + str(index)} for index in range(count)]
    return materials.write_rows(tmp_path / f"{count}.jsonl", rows)


def aligned_model(lab, family):
    name = f"aligned-{family}"
    if not (lab.folder / name).exists():
        materials.write_model(name, lab.folder / name, families.config_of(family, **ALIGNED, **MODELS[family]))
    return name


@pytest.mark.parametrize("family", MODELS)
def test_gradients_equal_transformers(lab, simulated, family):
    with simulated("t4"):
        run = lab.train_anew(aligned_model(lab, family), {**on_token_rows(lab), **ON_GPUS})
    check_gradients(run)
    assert not any(" off" in event["message"] for event in run.events("notice"))


@pytest.mark.parametrize(
    ("family", "gpu", "fault", "notice"),
    [
        *[(family, gpu, None, None) for family in ("gemma4", "gemma2", "gpt-oss") for gpu in ("t4", "h100")],
        ("gemma2", "h100", "skipped:capped_decode", "capped attention are off for generation"),
        ("gpt-oss", "t4", "skipped:aten::_efficient_attention_forward", "Memory-efficient attention is off"),
    ],
)
def test_each_kernel_predicts_as_the_cpu(lab, simulated, tmp_path, family, gpu, fault, notice):
    model = lab.model(aligned_model(lab, family))
    command = ("predict", model, questions(tmp_path, 4), "--batch-size", 3, "--max-new-tokens", 3)
    expected = json_lines(trainyard(*command, "--precision", "fp32"))
    with simulated(gpu, fault=fault):
        result = attempt(PROGRAMS / "trainyard", *command, "--precision", "fp16")
    assert json_lines(result.stdout) == expected
    assert notice in result.stderr if notice else " off " not in result.stderr


def test_a_capped_kernel_that_fails_is_replaced(lab, simulated):
    with simulated("h100", fault="skipped:capped_softmax_backward"):
        run = lab.train_anew("gemma2", {**on_token_rows(lab), **ON_GPUS})
    assert any("capped attention are off" in event["message"] for event in run.events("notice"))
    check_gradients(run)


@pytest.mark.parametrize("model", ["tiny-gemma2", "tiny-gpt-oss"])
def test_decoding_takes_one_sync_and_as_many_launches_in_any_batch(simulated, tmp_path, model):
    tokens, costs = 10, {}
    for count in (2, 24):
        with simulated("h100", values=False) as machine:
            for more in (0, tokens):
                trainyard("predict", f"preset:{model}", questions(tmp_path, count), "--max-new-tokens", 8 + more)
        short, long = machine.reports()
        costs[count] = {key: (long[key] - short[key]) / tokens for key in ("launches", "syncs")}
    assert costs[2] == costs[24]
    assert costs[24]["syncs"] == 1
