"""The planner's memory for pairs, a teacher and GRPO, against what the ranks measure."""

import random

import materials
import objectives
import pytest
from memory_checks import CONFIGS
from product import trainyard
from settings import LORA, NO_VALIDATION, layout, pipeline, placed
from transformers import LlamaConfig

slow = pytest.mark.slow
STEPS = {"train.batch_size": 4, "train.max_steps": 2, "checkpoint.every_steps": 0, "eval.verdict": False}


def llama(layers, width, vocabulary):
    sizes = {"hidden_size": width, "intermediate_size": 2 * width, "num_attention_heads": 4}
    return LlamaConfig(num_hidden_layers=layers, **sizes, **{**materials.SHARED, "vocab_size": vocabulary})


def rows(lab, name, count, **words):
    """Each keyword is a column and its number of words."""
    generator = random.Random(0)
    made = [{column: materials.sentence(generator, size) for column, size in words.items()} for _ in range(count)]
    return materials.write_rows(lab.folder / f"memory-{name}.jsonl", made)


def used_shares(run):
    """Returns each rank's measured peak over its planned one."""
    return [rank["peak_tensor_bytes"] / rank["estimated_tensor_bytes"] for rank in run.memory()]


@pytest.mark.parametrize(
    ("task", "changes"),
    [pytest.param("dpo", {}, marks=slow), pytest.param("dpo", LORA, marks=slow), pytest.param("orpo", {}, marks=slow)],
    ids=["dpo", "dpo-lora", "orpo"],
)
def test_the_plan_is_a_close_upper_bound_for_pairs_that_share_little(lab, task, changes):
    model = objectives.model(lab, "deep-llama", CONFIGS["deep-llama"])
    data = {"data.train": rows(lab, "pairs", 8, prompt=1, chosen=100, rejected=80), **NO_VALIDATION}
    (share,) = used_shares(lab.train(model, {"task": task, **data, **STEPS, **changes}))
    assert 0.85 < share <= 1.02


@pytest.mark.parametrize(
    ("vocabulary", "changes"),
    [
        pytest.param(16000, layout(1, 0, 2), marks=slow),
        (331, LORA),
        pytest.param(16000, layout(2, 3, 2), marks=slow),
        pytest.param(331, {**layout(1, 3), **placed("cpu")}, marks=slow),
        pytest.param(16000, pipeline(2, micro_batch_size=2), marks=slow),
    ],
    ids=["divergence", "teacher", "zero-3", "offload", "pipeline"],
)
def test_the_plan_counts_the_teacher(lab, vocabulary, changes):
    student = objectives.model(lab, f"student-{vocabulary}", llama(2, 32, vocabulary))
    teacher = objectives.model(lab, f"teacher-{vocabulary}", llama(4, 256, vocabulary))
    data = {
        "data.train": rows(lab, "replies", 8, prompt=5, completion=80),
        "data.validation": rows(lab, "more-replies", 16, prompt=5, completion=80),
    }
    settings = {"task": "distill", "objective.teacher": lab.folder / teacher, **data, **STEPS, **changes}
    run = lab.train(student, settings)
    assert all(0.8 < share <= 1.05 for share in used_shares(run)), used_shares(run)
    plan = lab.check(student, settings)
    assert plan["peak_bytes_per_rank"] == sum(plan["parts"].values())
    assert plan["parts"]["teacher"] in [rank["teacher_bytes"] for rank in run.memory()]


def grpo_settings(lab):
    rewards = {"objective.rewards": list(objectives.REWARDS), "objective.group_size": 8}
    data = {"data.train": rows(lab, "prompts", 8, prompt=10), **NO_VALIDATION}
    return {"task": "grpo", **rewards, **data, **STEPS}


@pytest.mark.parametrize("changes", [{}, pytest.param(layout(2, 3, 1), marks=slow)], ids=["plain", "zero-3"])
def test_grpo_samples_a_whole_step_at_once_within_its_plan(lab, changes):
    model = objectives.model(lab, "sampler", llama(8, 32, 331))
    settings = {**grpo_settings(lab), "objective.max_new_tokens": 1000, "train.micro_batch_size": 1, **changes}
    run = lab.train(model, settings)
    assert all(0.8 < share <= 1.02 for share in used_shares(run)), used_shares(run)
    assert lab.check(model, settings)["generation_sequences"] == 4 * 8 // len(run.memory())


@slow
def test_a_resume_keeps_the_decode_batch_unless_the_layout_changes(lab):
    model = objectives.model(lab)
    run = lab.train_anew(model, {**grpo_settings(lab), "objective.max_new_tokens": 4, "train.epochs": 9})
    recipe = run.folder / "recipe.yaml"
    assert "decode_batch_size: 32" in recipe.read_text()
    trainyard("resume", run.folder, "train.max_steps=3", "objective.group_size=16")
    assert "decode_batch_size: 32" in recipe.read_text()
    trainyard("resume", run.folder, "train.max_steps=4", "parallel.zero=1")
    assert "decode_batch_size: 64" in recipe.read_text()
