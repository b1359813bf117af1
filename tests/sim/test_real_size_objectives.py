"""The plans of pairs, a teacher and GRPO at real models' shapes, on simulated GPUs without values."""

import json

import pytest
from product import Run, trainyard, write_recipe

PROMPT, REPLY = "p" * 200, "r" * 800
ROWS = {
    "dpo": lambda index: {"prompt": f"{index}", "chosen": REPLY, "rejected": REPLY.upper()},
    "distill": lambda index: {"prompt": f"{index}{PROMPT}", "completion": REPLY},
    "grpo": lambda index: {"prompt": f"{index}{PROMPT}"},
}
TEACHER = {"objective.teacher": "preset:qwen2.5-7b"}
# The KL term keeps the tied completions of a model without values in the step.
GRPO = {"objective.rewards": ["json"], "objective.max_new_tokens": 24, "objective.beta": 0.1}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("task", "gpus", "changes"),
    [
        ("dpo", "rtx4090", {}),
        ("distill", "h100", TEACHER),
        ("grpo", "rtx4090", {**GRPO, "train.micro_batch_size": 2}),
    ],
    ids=["dpo", "teacher", "grpo"],
)
def test_the_plan_bounds_the_memory_closely(tmp_path, simulated, task, gpus, changes):
    (tmp_path / "rows.jsonl").write_text("".join(json.dumps(ROWS[task](index)) + "\n" for index in range(32)))
    run = Run(tmp_path / "run", {})
    settings = {"task": task, "model.source": "preset:qwen2.5-0.5b", "model.lora.rank": 16, "output": run.folder}
    settings |= {"data.train": tmp_path / "rows.jsonl", "data.validation_fraction": 0, "eval.verdict": False}
    settings |= {"train.batch_size": 16, "train.max_steps": 2, "train.max_restarts": 0}
    recipe = write_recipe(tmp_path / "recipe.yaml", settings | changes)
    with simulated(gpus, values=False):
        assert json.loads(trainyard("check", recipe, "--json"))["fits"]
        trainyard("train", recipe)
    (rank,) = run.memory()
    assert 0.8 < rank["peak_tensor_bytes"] / rank["estimated_tensor_bytes"] < 1.03
