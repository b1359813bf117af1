"""A run whose loss diverges reports that, and does not end as finished."""

import json

from product import PROGRAMS, attempt, trainyard, trainyard_fails, wait_until
from settings import ENDLESS, NO_VALIDATION

SOUND = {**NO_VALIDATION, "schedule.type": "constant", "checkpoint.keep": 1, "checkpoint.keep_epoch_ends": False}


def test_a_run_that_diverged_fails_with_its_last_healthy_checkpoint_kept(lab):
    run = lab.train_anew("llama-tied", {**SOUND, "train.max_steps": 2})

    result = trainyard_fails(1, "resume", run.folder, "train.max_steps=0", "optimizer.lr=5")

    losses = [row["loss"] for row in run.metrics()]
    assert len(losses) == 10 and 10 * losses[0] < losses[-1] < float("inf")
    (diverged,) = run.events("diverged")
    assert diverged["message"] in result.stderr and "Finished" not in result.stdout
    status = run.status()
    assert status["state"] == "failed" and status["divergence"] in status["error"]
    assert f"its loss was {losses[-1]:.4g} at step 10" in trainyard("status", run.folder)
    assert (len(run.events("finished")), run.events("restarted")) == (1, [])
    listed = json.loads(trainyard("checkpoints", run.folder, "--json"))
    assert [(one["step"], one["diverged"]) for one in listed] == [(2, False), (diverged["step"] - 1, False), (10, True)]
    generated = attempt(PROGRAMS / "trainyard", "generate", run.folder, "Hello", "--max-new-tokens", "1")
    assert status["divergence"] in generated.stderr
    # The status is still a failure when queried again.
    assert "The run diverged" in trainyard_fails(1, "resume", run.folder).stderr


def test_a_live_or_stopped_run_says_so_too(lab):
    run = lab.start("llama-tied", {**ENDLESS, "optimizer.lr": 5})
    wait_until(lambda: run.status()["divergence"])
    assert run.status()["state"] == "running"
    trainyard("stop", run.folder)
    assert "The run diverged" in trainyard("status", run.folder)
    assert f"{run.folder} (diverged)" in trainyard("runs")


def test_a_healthy_run_says_nothing_of_it_and_names_its_token_accuracy(lab):
    recipe, run = lab.prepare("llama-tied", {})
    result = attempt(PROGRAMS / "trainyard", "train", recipe)
    assert (run.status()["state"], run.status()["divergence"], run.events("diverged")) == ("finished", None, [])
    assert f"token accuracy {run.metrics('validation')[-1]['accuracy']:.1%}" in result.stderr
