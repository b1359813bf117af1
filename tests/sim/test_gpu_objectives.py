"""The preference, distillation and GRPO objectives on simulated GPUs: their values, their syncs and exact resumes."""

import objectives
import pytest
import reference
from families import slow_except
from layout_checks import SMALL_CHUNKS
from objectives import TASKS
from product import assert_same_run, trainyard
from settings import BF16, LORA, NO_VALIDATION, ON_GPUS, layout, loss_scale, pipeline, placed

slow = pytest.mark.slow
# The GPUs, the settings, and the tolerances for the loss and the gradients.
MACHINES = {
    "t4-fp16": ("t4", {**loss_scale(initial=256), **LORA}, 5e-3, 2e-2),
    "h100-bf16": ("h100", BF16, 4e-2, 1e-1),
    "zero-3-offload": ("rtx4090:2", {**layout(2, 3, 1), **placed("cpu"), **SMALL_CHUNKS}, 1e-5, reference.TOLERANCE),
    "pipeline": ("h100:2", pipeline(2), 1e-5, reference.TOLERANCE),
}


def settings_for(lab, task):
    """The second step has a reference that differs from the policy."""
    changes = {**objectives.settings_for(lab, task), "train.max_steps": 2}
    return changes | ({"objective.beta": 0.3, "objective.max_new_tokens": 4} if task == "grpo" else {})


# Rounding to 16 bits changes some sampled tokens, so those GRPO runs have a test of their own.
HALF_PRECISION = ["t4-fp16", "h100-bf16"]
CASES = [(task, name) for task in TASKS for name in MACHINES if task != "grpo" or name not in HALF_PRECISION]


@pytest.mark.parametrize(("task", "name"), slow_except([("dpo", "t4-fp16")], CASES))
def test_values_equal_the_cpus(lab, simulated, task, name):
    gpus, changes, losses, gradients = MACHINES[name]
    model, settings = objectives.model(lab), settings_for(lab, task)
    plain = lab.train(model, settings | (LORA if "model.lora.rank" in changes else {}))
    with simulated(gpus):
        run = lab.train_anew(model, {**settings, **ON_GPUS, **changes})

    assert objectives.sampled_ids(run) == objectives.sampled_ids(plain)
    for split in ("train", "validation"):
        for row, expected in zip(run.metrics(split), plain.metrics(split), strict=True):
            assert row["loss"] == pytest.approx(expected["loss"], abs=losses), row
    reference.assert_tensors_agree(run.tensors(2, "exp_avg"), plain.tensors(2, "exp_avg"), gradients)
    assert not any(log.read_text() for log in (run.folder / "logs").glob("rank_*"))


@slow
@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", HALF_PRECISION)
def test_grpo_in_16_bits_is_near_trl_on_the_same_completions(lab, simulated, tmp_path, name):
    import trl_oracle

    gpus, changes, losses, gradients = MACHINES[name]
    with simulated(gpus):
        run = lab.train_anew(objectives.model(lab), {**settings_for(lab, "grpo"), **ON_GPUS, **changes})
    expected = trl_oracle.expected_steps(run, tmp_path)[-1]
    assert {key: run.metrics()[-1][key] for key in expected.metrics} == pytest.approx(expected.metrics, abs=losses)
    reference.assert_tensors_agree(run.tensors(2, "exp_avg"), expected.gradients, gradients)


@slow
@pytest.mark.parametrize("task", TASKS)
def test_more_micro_batches_add_no_host_sync(lab, simulated, task):
    model = objectives.model(lab)
    settings = {**settings_for(lab, task), **ON_GPUS, **BF16, **NO_VALIDATION, "train.batch_size": objectives.ROWS}
    with simulated("h100", values=False) as machine:
        for size in (64, 1):
            lab.train_anew(model, {**settings, "train.micro_batch_size": size})
    one, many = (report["steps"][-1] for report in machine.reports())
    assert many["launches"] > one["launches"] + 100
    assert many["syncs"] == one["syncs"]


@slow
@pytest.mark.parametrize("task", ["kto", "grpo"])
def test_a_deterministic_run_resumes_exactly_though_less_memory_is_free(lab, simulated, task):
    model, settings = objectives.model(lab), {**settings_for(lab, task), **ON_GPUS, **BF16, "train.deterministic": True}
    with simulated("h100"):
        uninterrupted = lab.train_anew(model, settings)
        run = lab.train_anew(model, {**settings, "train.max_steps": 1})
    with simulated("h100", busy=78_000):
        trainyard("resume", run.folder, "train.max_steps=2")
    assert_same_run(run, uninterrupted)
    assert objectives.groups_by_step(run) == objectives.groups_by_step(uninterrupted)
