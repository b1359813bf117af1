"""A run that starts from another run's checkpoint, or from an adapter, and what it needs of either afterwards."""

import json
import shutil

import objectives
import pytest
import torch
from families import slow_except
from product import Run, assert_same_run, json_lines, trainyard, trainyard_fails
from settings import LORA

SHORT = {"train.max_steps": 2, "schedule.type": "constant", "schedule.warmup_steps": 0}
ANY_LORA = {"model.lora": True}
QLORA = {**LORA, "model.quantize": "nf4"}
PROMPTING = {"data.system": "Be brief.", "model.template": "chatml", "model.template_kwargs": {"mood": "dry"}}


def child_of(lab, parent, changes):
    """Returns the recipe and the run."""
    return lab.prepare("llama-tied", {**SHORT, "model.source": parent.folder, **changes})


def validation_loss(run, step):
    return next(row["loss"] for row in run.metrics("validation") if row["step"] == step)


# The model, the parent's settings, the child's, and whether an adapter is merged, which rounds.
CASES = {
    "lora-lora": ("llama-tied", {**LORA, **PROMPTING}, ANY_LORA, False),
    "full-full": ("llama-tied", PROMPTING, {}, False),
    "full-lora": ("gpt2", {}, LORA, False),
    "lora-full": ("llama-biased", LORA, {}, True),
    "untied-full": ("llama-tied", {**LORA, "model.lora.targets": ["v_proj", "embed_tokens", "lm_head"]}, {}, True),
    "dora-dora": ("llama-tied", {**LORA, "model.lora.dora": True, "model.lora.train_modules": ["norm"]}, LORA, False),
    "qlora-lora": ("llama-tied", QLORA, ANY_LORA, False),
    "qlora-full": ("llama-tied", QLORA, {}, True),
    "preset-lora": ("preset:tiny-qwen2", LORA, {**ANY_LORA, "train.seed": 77}, False),
}


@pytest.mark.parametrize("case", slow_except(["lora-lora"], CASES))
def test_the_child_starts_as_its_parent_was_and_outlives_it(lab, case):
    model, parent_changes, child_changes, is_merged = CASES[case]
    parent = lab.train_anew(model, {**SHORT, **parent_changes, "train.validate_every": 1})
    recipe, child = child_of(lab, parent, {**child_changes, "model.from": "step:1"})
    assert trainyard("preview", recipe, "--json") == trainyard("preview", parent.folder / "recipe.yaml", "--json")
    trainyard("check", recipe)
    assert not child.folder.exists()

    trainyard("train", recipe)

    expected = validation_loss(parent, 1)
    assert abs(expected - validation_loss(parent, 0)) > 1e-3 < abs(expected - validation_loss(parent, 2))
    assert validation_loss(child, 0) == (pytest.approx(expected, rel=1e-6) if is_merged else expected)
    shutil.rmtree(parent.folder)
    branch = Run(child.folder.with_suffix(".branch"), child.settings)
    trainyard("resume", child.folder, "--from", "step:1", "--into", branch.folder)
    assert_same_run(branch, child)


@pytest.mark.slow
@pytest.mark.parametrize("case", ["lora-lora", "full-full", "full-lora", "preset-lora"])
def test_every_command_works_on_a_moved_branch_whose_ancestors_are_gone(lab, case, tmp_path):
    model, parent_changes, child_changes, _ = CASES[case]
    parent = lab.train_anew(model, {**SHORT, **parent_changes})
    ask = ("--prompt", "dawn", "--max-new-tokens", "12", "--temperature", "0")
    answer = trainyard("generate", parent.folder, *ask)
    recipe, child = child_of(lab, parent, {**objectives.settings_for(lab, "dpo"), **child_changes})
    assert json.loads(trainyard("verify", recipe, "--json", "parallel.ranks=2"))["agrees"]
    trainyard("train", recipe)
    shutil.rmtree(parent.folder)
    trainyard("train", recipe, "--resume-if-present")
    trainyard("resume", child.folder, "--from", "step:1", "--into", tmp_path / "branch")
    expected = child.metrics()
    shutil.rmtree(child.folder)
    run = Run((tmp_path / "branch").rename(tmp_path / "moved"), child.settings)

    assert [row["loss"] for row in run.metrics()] == [row["loss"] for row in expected]
    (run.folder / "reference.jsonl").unlink()
    trainyard("resume", run.folder, "train.max_steps=5")
    assert trainyard("generate", run.folder, "--base", *ask) == answer
    trainyard("eval", run.folder, "--against", "base", "eval.forgetting=false", "eval.max_new_tokens=4")
    for kind in ("hf", "gguf", "peft")[: 3 if child_changes else 2]:
        trainyard("export", run.folder, "--format", kind, "--out", tmp_path / kind)
    assert trainyard("generate", tmp_path / "hf", *ask) == trainyard("generate", run.folder, *ask)
    if case == "lora-lora":
        assert json.loads((tmp_path / "peft/adapter_config.json").read_text())["base_model_name_or_path"] == model


def test_what_cannot_be_a_start_is_refused_before_anything_is_written(lab):
    parent = lab.train("llama-tied", {**SHORT, **LORA})
    refusals = [
        ({"model.from": "step:9"}, "[model.from]", "step:2"),
        ({"model.lora.rank": 5}, "[model.lora.rank]", "has 3, not 5"),
        ({"model.lora.adapter": parent.folder}, "[model.lora.adapter]", "Leave this setting out"),
        ({"model.source": parent.checkpoint(1)}, "[model.source]", "model.from=step:N"),
        ({"model.source": lab.model("llama-tied"), "model.from": "best"}, "[model.from]", "not a run"),
    ]
    for changes, key, advice in refusals:
        recipe, child = child_of(lab, parent, changes)
        errors = trainyard_fails(2, "train", recipe).stderr
        assert key in errors and advice in errors and not child.folder.exists(), errors


@pytest.mark.slow
def test_a_damaged_checkpoint_is_refused_and_leaves_the_output_free(lab):
    parent = lab.train_anew("llama-tied", SHORT)
    file = parent.checkpoint(2) / "rank_0.safetensors"
    file.write_bytes(file.read_bytes()[:-4] + b"1234")
    recipe, child = child_of(lab, parent, {})
    assert "checksum" in trainyard_fails(2, "train", recipe).stderr
    trainyard("train", recipe, "model.from=step:1")
    assert child.status()["state"] == "finished"


@pytest.mark.slow
def test_the_reference_keeps_the_adapter_as_it_began(lab, tmp_path):
    parent = lab.train("llama-tied", {**SHORT, **LORA})
    trainyard("export", parent.folder, "--format", "peft", "--out", adapter := tmp_path / "adapter")
    changes = {**objectives.settings_for(lab, "dpo"), "model.lora.adapter": adapter}
    run = lab.train_anew("llama-tied", changes)
    trainyard("export", parent.folder, "--from", "step:1", "--format", "peft", "--out", tmp_path / "other")
    (adapter / "adapter_model.safetensors").write_bytes((tmp_path / "other/adapter_model.safetensors").read_bytes())
    (run.folder / "reference.jsonl").unlink()

    branch = Run(tmp_path / "branch", run.settings)
    trainyard("resume", run.folder, "--from", "step:1", "--into", branch.folder)

    torch.testing.assert_close(branch.tensors(4), run.tensors(4), rtol=0, atol=1e-6)


@pytest.mark.slow
def test_a_resume_needs_the_reference_model_and_finds_it_where_it_moved(lab, tmp_path):
    base = shutil.copytree(lab.model("llama-tied"), tmp_path / "base")
    run = lab.train_anew("llama-tied", {**objectives.settings_for(lab, "dpo"), "model.source": base})
    moved = base.rename(tmp_path / "moved")
    longer = ("resume", run.folder, "train.max_steps=5")

    assert "reference model" in trainyard_fails(2, *longer).stderr
    assert "reference model" in trainyard_fails(2, *longer, f"model.source={lab.model('llama-tied')}x").stderr
    assert run.status()["state"] == "finished"
    (run.folder / "reference.jsonl").unlink()
    trainyard(*longer, f"model.source={moved}", "objective.beta=0.2")
    assert run.events("changed")[0]["settings"]["objective.beta"] == 0.2


@pytest.mark.slow
def test_a_changed_teacher_needs_the_flag_and_a_branch_has_its_own_record(lab, tmp_path):
    run = lab.train_anew(objectives.model(lab), objectives.settings_for(lab, "distill"))
    trainyard("export", run.folder, "--format", "hf", "--out", tmp_path / "other")
    branch = Run(tmp_path / "branch", run.settings)
    resume = ("resume", run.folder, "--from", "step:2", "--into", branch.folder)
    other = f"objective.teacher={tmp_path / 'other'}"

    assert "[objective.teacher]" in trainyard_fails(2, *resume, other).stderr
    trainyard(*resume, other, "--allow-changed-inputs")

    assert [event["key"] for event in branch.events("inputs_changed")] == ["objective.teacher"]
    assert branch.metrics()[2]["loss"] != run.metrics()[2]["loss"]
    for each in (run, branch):
        trainyard("resume", each.folder, "train.max_steps=5")


def test_the_terminal_shows_grpos_rewards_and_not_its_loss(lab):
    run = lab.train(objectives.model(lab), objectives.settings_for(lab, "grpo"))
    last, groups = run.metrics()[-1], objectives.groups_by_step(run)[2]

    status, checkpoints = (trainyard(command, run.folder) for command in ("status", "checkpoints"))
    assert f"Training    reward {last['reward']:.4f} at step 4" in status and "Validation  reward" in status
    assert checkpoints.splitlines()[-1].split()[2] == f"{last['reward']:.4f}" and "Loss" not in checkpoints

    (listed,) = json_lines(trainyard("samples", run.folder, 2, "--json", "--text"))
    shown = [(one["text"], one["reward"], one["scores"]) for group in listed for one in group["completions"]]
    logged = [one for group in groups for one in group["completions"]]
    assert shown == [
        (one["text"], one["reward"], dict(zip(objectives.REWARDS, one["scores"], strict=True))) for one in logged
    ]
    text = trainyard("samples", run.folder, 2, "--text")
    assert len(text.split("\n")) == len(logged) + 4 * len(groups), "one line for each completion, whatever it holds"
