"""What a GRPO run does when its rewards teach nothing or fail, and with what the model wrote."""

import sys

import materials
import objectives
import pytest
from families import slow_except
from product import assert_same_run, json_lines, trainyard, trainyard_fails
from settings import NO_VALIDATION, layout

# It logs its input, and scores an answer by its length. It fails once the log has as many lines as the file "limit".
PROGRAM = """#!{python} -S
import json, pathlib, sys

here = pathlib.Path(__file__).parent
rows = sys.stdin.buffer.readlines()
with (here / "seen.jsonl").open("ab") as seen:
    seen.writelines(rows)
if (here / "limit").exists() and (here / "seen.jsonl").read_bytes().count(b"\\n") > int((here / "limit").read_text()):
    sys.exit("the judge is away")
for row in rows:
    print(len(json.loads(row)["prediction"]))
"""


def with_rewards(lab, rewards, changes):
    weights = {"objective.rewards": rewards, "objective.reward_weights": [1] * len(rewards)}
    return {**objectives.settings_for(lab, "grpo"), **NO_VALIDATION, **weights, **changes}


def write_program(folder):
    program = folder / "judge.py"
    program.write_text(PROGRAM.format(python=sys.executable))
    program.chmod(0o755)
    return f"command:{program}"


@pytest.mark.parametrize("ranks", slow_except([1], [1, 2]))
def test_a_run_whose_groups_all_tie_stops_and_says_why(lab, ranks):
    endless = {"train.epochs": 1000, "train.max_steps": 0, "train.batch_size": 9, "checkpoint.every_steps": 0}
    changes = with_rewards(lab, ["regex:never written"], {**endless, **layout(ranks, zero=3)})
    recipe, run = lab.prepare(objectives.model(lab), changes)

    errors = trainyard_fails(1, "train", recipe).stderr

    assert "cannot learn" in errors and "same reward" in errors and "objective.rewards" in errors
    assert run.status()["state"] == "failed"
    assert not run.events("resumed"), "a restart would only tie again"
    assert len(objectives.groups_by_step(run)) == 8
    assert all((row["tied_groups"], row["grad_norm"]) == (1, 0) for row in run.metrics())


@pytest.mark.slow
def test_a_short_run_that_never_had_a_gradient_does_not_pass_for_finished(lab):
    recipe, _ = lab.prepare(objectives.model(lab), with_rewards(lab, ["regex:never written"], {}))
    for command in ("verify", "train"):
        assert "cannot learn" in trainyard_fails(1, command, recipe).stderr


@pytest.mark.slow
@pytest.mark.parametrize("ranks", [1, 2])
def test_a_failing_reward_program_saves_the_run_which_then_resumes(lab, tmp_path, ranks):
    changes = with_rewards(lab, [write_program(tmp_path)], {"checkpoint.every_steps": 0, **layout(ranks, zero=3)})
    completions = changes["train.batch_size"] * changes["objective.group_size"]
    (tmp_path / "limit").write_text(str(2 * completions))
    recipe, run = lab.prepare(objectives.model(lab), changes)

    errors = trainyard_fails(1, "train", recipe).stderr
    assert "judge.py" in errors and "the judge is away" in errors and "resume" in errors
    assert run.checkpoint_steps() == [2]
    # Failing again before any step must leave the checkpoint as it is.
    assert "the judge is away" in trainyard_fails(1, "resume", run.folder).stderr

    (tmp_path / "limit").unlink()
    trainyard("resume", run.folder)
    uninterrupted = lab.train_anew(objectives.model(lab), changes)
    assert_same_run(run, uninterrupted)
    assert objectives.groups_by_step(run) == objectives.groups_by_step(uninterrupted)


def test_a_completion_that_is_a_command_stays_text(lab, tmp_path):
    marker = tmp_path / "was-run"
    commands = [f"$(touch {marker})", f"; touch {marker};", f"\n```python\nopen('{marker}', 'w')\n```\n"]
    # Each command is a token, which the random model writes now and then.
    model = objectives.model(lab, "writes-commands", materials.CONFIGS["llama-tied"])
    tokenizer = materials.tokenizer_of(lab.folder / model)
    tokenizer.add_tokens(commands)
    tokenizer.save_pretrained(lab.folder / model)
    sizes = {"objective.group_size": 128, "train.max_steps": 1}

    run = lab.train_anew(model, with_rewards(lab, [write_program(tmp_path), "json", "regex:touch"], sizes))

    texts = [one["text"] for group in objectives.groups_by_step(run)[1] for one in group["completions"]]
    assert all(any(command in text for text in texts) for command in commands)
    assert [row["prediction"] for row in json_lines((tmp_path / "seen.jsonl").read_text())] == texts
    assert not marker.exists()
