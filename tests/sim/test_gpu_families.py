"""On a simulated T4 and H100, each family in families.py matches transformers, and generates as on the CPU."""

import pytest
from families import EVERY_FAMILY, slow_except
from layout_checks import answers
from model_checks import check_gradients, on_token_rows
from settings import LORA, ON_GPUS, RECOMPUTE, layout

GENERATE = {"generate.prompts": ["the slow train leaves the yard at dawn with 12 wagons", "café"]}
GENERATE |= {"generate.max_new_tokens": 5}
QUICK = [("t4", "qwen3.5-moe"), ("h100", "gemma4")]


def assert_no_kernel_fell_back(run):
    assert " off" not in str(run.events("notice"))
    assert not any(log.read_text() for log in (run.folder / "logs").glob("rank_*"))


@pytest.mark.parametrize(
    ("gpu", "name"), slow_except(QUICK, [(gpu, name) for gpu in ("t4", "h100") for name in EVERY_FAMILY])
)
def test_gradients_equal_transformers(lab, simulated, gpu, name):
    changes = {**on_token_rows(lab), **GENERATE}
    with simulated(gpu):
        run = lab.train_anew(name, {**changes, **ON_GPUS})
    check_gradients(run)
    assert answers(run) == answers(lab.train(name, changes)) != []
    assert_no_kernel_fell_back(run)


@pytest.mark.slow
@pytest.mark.parametrize("name", EVERY_FAMILY)
@pytest.mark.parametrize(("gpus", "tolerance"), [("t4", 0.02), ("h100:2", 0.15)])
def test_16_bits_stay_near_transformers(lab, simulated, name, gpus, tolerance):
    """Only here do flash attention and the 16-bit kernels run."""
    precision = {"train.precision": "fp16" if gpus == "t4" else "bf16", "train.loss_scale.initial": 256}
    with simulated(gpus):
        run = lab.train_anew(name, {**on_token_rows(lab), **layout(2, 3), **ON_GPUS, **precision, **RECOMPUTE})
    assert_no_kernel_fell_back(run)
    plain = lab.train(name, on_token_rows(lab))
    for key in ("loss", "grad_norm"):
        assert run.metrics()[0][key] == pytest.approx(
            plain.metrics()[0][key], rel=tolerance / (10 if key == "loss" else 1)
        )


@pytest.mark.parametrize(("name", "expected"), [("gemma3", "fp32"), ("qwen3.5", "fp16")])
def test_the_default_precision_is_not_one_that_the_family_overflows(lab, simulated, name, expected):
    with simulated("t4"):
        assert lab.check(f"preset:tiny-{name}", {**ON_GPUS, "train.precision": "auto"})["precision"] == expected


@pytest.mark.slow
def test_a_weight_gradient_of_one_row_is_a_legal_matmul(lab, simulated):
    with simulated("t4"):
        run = lab.train_anew("qwen3.5-moe", {**on_token_rows(lab), **ON_GPUS, **LORA, "model.lora.rank": 1})
    check_gradients(run)
