"""Whatever goes wrong with a save, a complete checkpoint remains and the state in memory is not lost."""

import contextlib
import json
import os
import signal

import materials
import pytest
import torch
from product import PROGRAMS, assert_same_run, attempt, overrides, parent_of, trainyard, trainyard_fails, wait_until
from settings import ENDLESS, NO_VALIDATION, layout

FOREGROUND = {"checkpoint.background": False}


def take_a_step(run):
    step = run.status()["step"]
    trainyard("continue", run.folder)
    wait_until(lambda: run.status()["step"] > step)
    trainyard("pause", run.folder)


@pytest.fixture
def one_long_epoch(lab):
    """Settings under which the run saves only on request."""
    return materials.write_rows(lab.folder / "long.jsonl", materials.token_rows([4] * 50_000, seed=1))


def test_each_write_fsync_and_rename_of_a_save_fails_in_turn(lab, faults, one_long_epoch):
    run = lab.start("llama-tied", {**ENDLESS, **layout(2, zero=3), "checkpoint.keep": 1, "data.train": one_long_epoch})
    trainyard("pause", run.folder)
    trainyard("save", run.folder)
    # One kind of call at a time, since the two ranks' calls interleave differently each time.
    failed_calls, kinds = [], ["write", "fsync", "rename"]
    while kinds:
        saved = run.checkpoint_steps()[-1]
        trainyard("unpin", run.folder)
        take_a_step(run)
        faults.arm(run.folder / "checkpoints", failed_calls.count(kinds[0]) + 1, only=kinds[0])
        result = attempt(PROGRAMS / "trainyard", "save", run.folder)
        faults.disarm()
        if faults.strikes == 0:
            kinds.pop(0)
            continue
        failed_calls.append(faults.last_call.decode())

        status = run.status()
        assert (result.returncode, status["state"]) == (1, "paused"), failed_calls
        assert "No space left on device" in result.stderr and "not saved" in status["error"]
        assert run.checkpoint_steps()[-1] in (saved, status["step"])
        for step in run.checkpoint_steps():
            run.assert_checksums_match(step)
        assert not list(run.folder.glob("checkpoints/.draft*"))
        trainyard("save", run.folder)
        assert run.checkpoint_steps() == [status["step"]]

    # Two ranks' files, the manifest, the folders, and the rotation.
    assert failed_calls.count("fsync") >= 5 and failed_calls.count("rename") == 3 and failed_calls.count("write") >= 7
    for path, call in (("metrics.jsonl", 1), ("samples.jsonl", 1), (run.folder, failed_calls.count("fsync") + 2)):
        take_a_step(run)
        faults.arm(path, call, only="fsync")
        assert f"{run.folder / path}: No space" in trainyard_fails(1, "save", run.folder).stderr
        run.assert_checksums_match(run.checkpoint_steps()[-1])
        trainyard("save", run.folder)

    trainyard("stop", run.folder)
    assert_same_run(run, lab.train("llama-tied", {**run.settings, "train.max_steps": run.status()["step"]}))


@pytest.mark.parametrize("changes", [layout(2, zero=2), FOREGROUND], ids=["background", "foreground"])
def test_an_epochs_end_that_could_not_be_saved_is_saved_on_continue(lab, faults, changes):
    changes = {**changes, "checkpoint.every_steps": 0, **NO_VALIDATION}
    faults.arm("checkpoints")
    run = lab.start("llama-tied", changes)
    run.wait_for("paused")
    assert "The checkpoint was not saved" in trainyard_fails(1, "continue", run.folder).stderr

    faults.disarm()
    trainyard("continue", run.folder)
    run.wait_for("finished")

    uninterrupted = lab.train("llama-tied", changes)
    assert_same_run(run, uninterrupted)
    torch.testing.assert_close(run.tensors(5), uninterrupted.tensors(5), rtol=0, atol=0)


@pytest.mark.parametrize("part", ["metrics.jsonl", "samples.jsonl", "status.json", "/"])
def test_a_disk_that_fills_between_saves_pauses_the_run(lab, faults, one_long_epoch, part):
    run = lab.start("llama-tied", {**ENDLESS, "data.train": one_long_epoch})
    run.wait_for("running")

    faults.arm(run.folder if part == "/" else part)
    # A paused run keeps retrying.
    wait_until(lambda: faults.strikes > 10)
    faults.disarm()

    run.wait_for("paused")
    assert "No space left on device" in run.status()["error"]
    take_a_step(run)
    assert run.status()["error"] is None
    trainyard("stop", run.folder)
    assert len([event for event in run.events("notice") if "TensorBoard" not in event["message"]]) == 1
    assert_same_run(run, lab.train("llama-tied", {**run.settings, "train.max_steps": run.status()["step"]}))


@pytest.mark.parametrize("part", ["checkpoints", "/"], ids=["the-save-fails", "all-fails"])
def test_a_signal_on_a_full_disk_loses_nothing(lab, faults, part):
    run = lab.start("llama-tied", ENDLESS)
    wait_until(lambda: run.status()["step"] > 0)
    supervisor = parent_of(run.status()["pids"][0])

    faults.arm(run.folder if part == "/" else part)
    os.kill(supervisor, signal.SIGINT)
    if part == "/":
        wait_until(lambda: faults.strikes > 100)
        faults.disarm()
    else:
        run.wait_for("paused")
        wait_until(lambda: not any(run.folder.glob("control/commands/*")))
        faults.disarm()
        # Repeated, since the supervisor may still be handling the failure of the first stop.
        with contextlib.suppress(ProcessLookupError):
            wait_until(lambda: os.kill(supervisor, signal.SIGTERM) or run.status()["state"] != "paused")

    run.wait_for("stopped")
    assert run.checkpoint_steps()[-1] == run.status()["step"] > 0


@pytest.mark.parametrize("changes", [{}, FOREGROUND], ids=["background", "foreground"])
def test_training_continues_during_a_save_only_from_a_snapshot(lab, faults, changes):
    changes = {**NO_VALIDATION, "checkpoint.every_steps": 0, **changes}
    snapshot_bytes = lab.check("llama-tied", changes)["snapshot_bytes_per_rank"]
    faults.arm("checkpoints", call=1, seconds=600)
    run = lab.start("llama-tied", changes)
    wait_until(lambda: faults.strikes > 0)

    if snapshot_bytes > 0:
        wait_until(lambda: len(run.metrics()) == 10)
    else:
        assert len(run.metrics()) == 5
    assert run.checkpoint_steps() == []

    faults.stop_waiting()
    run.wait_for("finished")
    assert (snapshot_bytes > 0) == changes.get("checkpoint.background", True)
    assert run.memory()[0]["snapshot_bytes"] == pytest.approx(snapshot_bytes, rel=0.02)
    every_step = lab.train("llama-tied", NO_VALIDATION)
    for kind in ("weight", "exp_avg", "exp_avg_sq"):
        torch.testing.assert_close(run.tensors(5, kind), every_step.tensors(5, kind), rtol=0, atol=0)


def test_a_large_checkpoint_written_with_direct_io_is_complete_and_its_failure_is_seen(lab, faults):
    changes = {**NO_VALIDATION, "train.max_steps": 1, "schedule.warmup_steps": 0}
    faults.arm("rank_0.safetensors", call=3, only="write")
    run = lab.start("preset:small-llama", changes)
    run.wait_for("paused")
    trainyard("continue", run.folder)
    run.wait_for("finished")

    assert (run.checkpoint(1) / "rank_0.safetensors").stat().st_size > 2**23
    run.assert_checksums_match(1)
    assert_same_run(run, lab.train("preset:small-llama", {**changes, **FOREGROUND}))


def test_weights_that_are_not_finite_never_replace_a_checkpoint(lab):
    changes = {**NO_VALIDATION, **layout(2, zero=2), "train.max_steps": 2, "checkpoint.keep": 1}
    run = lab.train_anew("llama-tied", {**changes, "schedule.type": "constant"})

    result = trainyard_fails(1, "resume", run.folder, "train.max_steps=3", "optimizer.lr=1e300")

    assert "The weights after step 3 are not finite" in result.stderr
    assert (run.checkpoint_steps(), run.events("restarted")) == ([2], [])
    run.assert_checksums_match(2)


def test_rotation_keeps_pins_and_branch_points_and_epoch_ends_only_if_told(lab, tmp_path):
    run = lab.train_anew("llama-tied", {**NO_VALIDATION, "train.max_steps": 7})
    for command, step in (("pin", 2), ("pin", 4), ("unpin", 4)):
        trainyard(command, run.folder, "--from", f"step:{step}")
    trainyard("resume", run.folder, "--from", "step:3", "--into", tmp_path / "branch", "train.max_steps=4")

    trainyard("resume", run.folder, "train.max_steps=9", "checkpoint.keep=1")
    assert run.checkpoint_steps() == [2, 3, 5, 7, 9]
    trainyard("resume", run.folder, *overrides({"train.max_steps": 0, "checkpoint.keep_epoch_ends": False}))

    listed = json.loads(trainyard("checkpoints", run.folder, "--json"))
    assert [(one["step"], one["pinned"], one["starts_branch"]) for one in listed[:2]] == [
        (2, True, False),
        (3, False, True),
    ]
    assert [one["step"] for one in listed[2:]] == [7, 9, 10]
    assert "There is no checkpoint at step:4" in trainyard_fails(2, "pin", run.folder, "--from", "step:4").stderr
