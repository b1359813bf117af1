"""A resumed run is the unbroken run: bit for bit in the same layout, and to rounding in another."""

import pytest
import reference
import torch
from product import Run, trainyard
from settings import BF16, DROPOUT, layout

# A constant schedule, because a decaying one is drawn to the run's length, which `train.max_steps` changes.
SHUFFLED = {"data.shuffle": True, "schedule.type": "constant", "schedule.warmup_steps": 4}
CASES = {
    "fp32-two-ranks": ("llama-tied", {**SHUFFLED, **layout(2, zero=2, micro_batch_size=2)}),
    "bf16-lora-dropout": ("gpt2", {**SHUFFLED, **BF16, **DROPOUT}),
}


def numbers(run):
    keys = ("step", "epoch", "loss", "accuracy", "lr", "grad_norm", "samples", "tokens")
    return [{key: row[key] for key in keys} for row in run.metrics()]


@pytest.mark.parametrize("case", CASES)
def test_a_resumed_run_is_identical_to_an_unbroken_one(lab, case):
    name, changes = CASES[case]
    unbroken = lab.train(name, changes)

    # Broken once within the warm-up, and once in the middle of the second epoch.
    resumed = lab.train_anew(name, {**changes, "train.max_steps": 3})
    trainyard("resume", resumed.folder, "train.max_steps=7")
    assert len(resumed.metrics()) == 7
    trainyard("resume", resumed.folder, "train.max_steps=0")

    assert numbers(resumed) == numbers(unbroken)
    for kind in ("weight", "exp_avg", "exp_avg_sq"):
        torch.testing.assert_close(resumed.tensors(10, kind), unbroken.tensors(10, kind), rtol=0, atol=0)


@pytest.mark.parametrize(("ranks", "zero", "start"), [(3, 1, "step:7"), (1, 0, "epoch:1")])
def test_a_branch_in_another_layout_agrees_to_rounding(lab, ranks, zero, start, tmp_path):
    unbroken = lab.train(*CASES["fp32-two-ranks"])
    branch = Run(tmp_path / "branch", unbroken.settings)

    overrides = [f"parallel.ranks={ranks}", f"parallel.zero={zero}"]
    trainyard("resume", unbroken.folder, "--from", start, "--into", branch.folder, *overrides)

    assert len(list(branch.checkpoint(10).glob("rank_*.safetensors"))) == ranks
    for row, expected in zip(branch.metrics()[-3:], unbroken.metrics()[-3:], strict=True):
        assert (row["step"], row["tokens"], row["lr"]) == (expected["step"], expected["tokens"], expected["lr"])
        assert row["loss"] == pytest.approx(expected["loss"], abs=reference.TOLERANCE)
    reference.assert_tensors_agree(branch.tensors(10), unbroken.tensors(10))
