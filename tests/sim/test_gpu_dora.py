"""DoRA on simulated GPUs, compared with peft and with the CPU."""

import pytest
import reference
from model_checks import check_gradients, on_token_rows
from settings import BF16, LORA, ON_GPUS, layout, loss_scale

DORA = {**LORA, "model.lora.dora": True, "model.lora.targets": ["q_proj", "v_proj", "up_proj", "down_proj"]}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("gpus", "changes", "tolerance"),
    [("t4:2", layout(2, zero=3), reference.TOLERANCE), ("t4:1", loss_scale(initial=256), 0.01), ("h100:1", BF16, 0.05)],
    ids=["t4-sharded", "t4-fp16", "h100-bf16"],
)
def test_gradients_equal_pefts(lab, simulated, gpus, changes, tolerance):
    with simulated(gpus):
        run = lab.train_anew("mistral", {**on_token_rows(lab), **DORA, **ON_GPUS, **changes})
    check_gradients(run, tolerance)


@pytest.mark.slow
def test_dropout_gives_the_gradients_of_the_cpu(lab, simulated):
    changes = {**on_token_rows(lab), **DORA, "model.lora.dropout": 0.3}
    with simulated("h100:1"):
        run = lab.train_anew("mistral", {**changes, **ON_GPUS})
    reference.assert_tensors_agree(run.tensors(2, "exp_avg"), lab.train("mistral", changes).tensors(2, "exp_avg"))
