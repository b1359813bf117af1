"""Tiny models, rows and recipes for the preference, distillation and GRPO tasks."""

import json
import random

import materials
from product import complete_lines

TASKS = ["dpo", "orpo", "simpo", "kto", "distill", "grpo"]
ROWS, BATCH_SIZE, STEPS = 9, 3, 4
# TRL's ORPO and CPO add a BOS token where the template has none, and all of its trainers supervise any text after a
# reply's end token. This template leaves them nothing to add.
TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)
# The end token, digits and punctuation, so that a random model's completions stop at different lengths.
STOP_TOKENS = list(range(2, 28))
REWARDS = {"regex:a": 1.0, "regex:[A-Z]": -0.4}


def model(lab, name="llama-tied", config=None):
    """Returns the lab's name for the model with TEMPLATE and STOP_TOKENS."""
    folder = lab.folder / f"objectives-{name}"
    if not folder.exists():
        materials.write_model(name, folder, config)
        (folder / "chat_template.jinja").write_text(TEMPLATE)
        (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": STOP_TOKENS}))
    return folder.name


def turn(role, content):
    return {"role": role, "content": content}


def rows_for(task, count=ROWS):
    """Rows of unequal lengths, as TRL writes them. Some prompts have earlier replies, which are not supervised, and
    some pairs' replies begin alike."""
    generator = random.Random(4)
    rows = []
    for index in range(count):
        prompt = [turn("system", materials.sentence(generator, 2))] * (index % 4 == 1)
        if index % 3 == 2 and task != "distill":
            prompt += [turn("user", "dawn"), turn("assistant", materials.sentence(generator, 3))]
        prompt.append(turn("user", materials.sentence(generator, (2, 17, 5, 9)[index % 4])))
        opening = "the slow train " * (index % 2)
        chosen, rejected = (
            [turn("assistant", opening + materials.sentence(generator, generator.choice([1, 4, 14])))] for _ in range(2)
        )
        shapes = {
            "kto": {"prompt": prompt, "completion": chosen, "label": index % 4 != 1},
            "distill": {"messages": prompt + chosen},
            "grpo": {"prompt": prompt},
        }
        rows.append(shapes.get(task, {"prompt": prompt, "chosen": chosen, "rejected": rejected}))
    return rows


def settings_for(lab, task, count=ROWS):
    """Four steps, of which the last begins the second epoch. The validation rows are the first step's.

    With Adam's first beta at 0 and no clipping, a checkpoint's `exp_avg` is its step's gradient.
    """
    rows = rows_for(task, count)
    settings = {
        "task": task,
        "data.train": materials.write_rows(lab.folder / f"{task}-{count}.jsonl", rows),
        "data.validation": materials.write_rows(lab.folder / f"{task}-validation.jsonl", rows[:BATCH_SIZE]),
        "train.batch_size": BATCH_SIZE,
        "train.max_steps": STEPS,
        "train.clip_norm": 0,
        "optimizer.lr": 0.003,
        "optimizer.betas": [0.0, 0.9],
        "optimizer.eps": 0.003,
        "optimizer.weight_decay": 0,
        "schedule.type": "constant",
        "schedule.warmup_steps": 0,
    }
    if task == "distill":
        settings["objective.teacher"] = lab.folder / model(lab, "llama-biased")
    if task == "grpo":
        settings |= {"objective.rewards": list(REWARDS), "objective.reward_weights": list(REWARDS.values())}
        settings |= {"objective.group_size": 4, "objective.max_new_tokens": 8, "eval.max_new_tokens": 4}
    return settings


def groups_by_step(run):
    """Returns each step's groups: the last ones, if the step was repeated."""
    return {line["step"]: line["groups"] for line in complete_lines(run.folder / "groups.jsonl")}


def sampled_ids(run):
    return {
        step: [one["ids"] for group in groups for one in group["completions"]]
        for step, groups in groups_by_step(run).items()
    }
