"""Each objective has the same gradient in every layout, and resumes exactly from every step."""

import json

import objectives
import pytest
import torch
from families import slow_except
from objectives import TASKS
from product import complete_lines, trainyard
from resuming import train_in_parts
from settings import BF16, LORA, layout, pipeline, placed

SMALL_CHUNKS = {"parallel.chunk_size": 1000}
LAYOUTS = {
    "zero-3": {**layout(2, zero=3, micro_batch_size=1), **SMALL_CHUNKS},
    "pipeline": pipeline(2),
    "offload": {**layout(1, zero=3, micro_batch_size=1), **placed("cpu"), **SMALL_CHUNKS, **LORA},
}


def settings_for(lab, task, rows=objectives.ROWS):
    """GRPO gets a KL penalty, so that it needs the reference too."""
    return objectives.settings_for(lab, task, rows) | ({"objective.beta": 0.3} if task == "grpo" else {})


@pytest.mark.parametrize(
    ("task", "name"),
    slow_except([("kto", "zero-3")], [(task, name) for task in TASKS for name in LAYOUTS]),
)
def test_verify_passes(lab, task, name):
    recipe, _ = lab.prepare(objectives.model(lab), {**settings_for(lab, task), **LAYOUTS[name]})
    result = json.loads(trainyard("verify", recipe, "--json"))
    assert (result["agrees"], result["compared_steps"], result["tolerance"]) == (True, 3, 1e-5)
    assert all(tensor["largest"] > 0 for tensor in result["tensors"])


def results(run, split):
    return [{**row, "seconds": None, "peak_bytes": None} for row in run.metrics(split)]


def assert_identical(run, expected):
    for split in ("train", "validation"):
        assert results(run, split) == results(expected, split)
    last = len(expected.metrics())
    for kind in ("weight", "exp_avg", "exp_avg_sq"):
        torch.testing.assert_close(run.tensors(last, kind), expected.tensors(last, kind), rtol=0, atol=0)
    assert objectives.groups_by_step(run) == objectives.groups_by_step(expected)


RESUMED = {"one-rank": {**BF16, **LORA}, "two-ranks": layout(2, zero=3), "pipeline": pipeline(2)}
RESUMES = [(task, name) for task in TASKS for name in ("one-rank", "two-ranks")]
RESUMES += [("dpo", "pipeline"), ("grpo", "pipeline")]


@pytest.mark.parametrize(("task", "name"), slow_except([("grpo", "one-rank")], RESUMES))
def test_a_run_stopped_at_every_step_is_the_uninterrupted_one(lab, faults, task, name):
    # The first epoch ends at step 3, on a single example, which leaves a rank idle.
    changes = {**settings_for(lab, task, rows=7), **RESUMED[name], "data.shuffle": True, "optimizer.betas": [0.8, 0.9]}
    model = objectives.model(lab)
    run = train_in_parts(lab, faults, model, changes, [(1, {})] * objectives.STEPS)
    assert len(run.events("resumed")) == objectives.STEPS - 1
    assert len(objectives.groups_by_step(run)) == (objectives.STEPS if task == "grpo" else 0)
    assert_identical(run, lab.train(model, changes))


def train_two_epochs(lab, steps=6):
    changes = {**objectives.settings_for(lab, "dpo"), "data.shuffle": True, "train.max_steps": steps}
    return (lab.train if steps == 6 else lab.train_anew)(objectives.model(lab), changes)


def test_the_reference_is_computed_in_the_first_epoch_only(lab):
    run = train_two_epochs(lab, steps=3)
    kept = (run.folder / "reference.jsonl").read_bytes()
    trainyard("resume", run.folder, "train.max_steps=6")
    assert kept and (run.folder / "reference.jsonl").read_bytes() == kept
    uninterrupted = train_two_epochs(lab)
    assert complete_lines(uninterrupted.folder / "reference.jsonl") == complete_lines(run.folder / "reference.jsonl")
    assert_identical(run, uninterrupted)


DAMAGE = {
    "deleted": lambda file: file.unlink(),
    "torn": lambda file: file.write_bytes(file.read_bytes()[:-20]),
    "zeroed": lambda file: file.write_bytes(bytes(30) + file.read_bytes()[30:]),
}


@pytest.mark.slow
@pytest.mark.parametrize("damage", DAMAGE)
def test_lost_reference_values_are_computed_again_from_the_starting_weights(lab, damage):
    run = train_two_epochs(lab, steps=3)
    DAMAGE[damage](run.folder / "reference.jsonl")
    trainyard("resume", run.folder, "train.max_steps=6")
    # The rows share their micro-batches with others than in the first epoch, so rounding differs.
    for split in ("train", "validation"):
        for row, expected in zip(run.metrics(split), train_two_epochs(lab).metrics(split), strict=True):
            for key in ("loss", "reward_chosen", "reward_rejected"):
                assert row[key] == pytest.approx(expected[key], abs=1e-5), row
    assert all(row["reward_margin"] > 0.1 for row in run.metrics()[3:]), "the weights must have moved"
