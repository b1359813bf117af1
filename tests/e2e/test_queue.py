"""The queue starts runs when resources are free, without a terminal or window left open."""

import contextlib
import json
import os
import shutil
import signal
from pathlib import Path

import pytest
from product import Run, assert_same_run, parent_of, trainyard, trainyard_fails, wait_until
from settings import ENDLESS, NO_VALIDATION

SHORT = {**NO_VALIDATION, "train.max_steps": 3}


def has_two_cores():
    limit = Path("/sys/fs/cgroup/cpu.max")
    quota, period = limit.read_text().split() if limit.exists() else ("max", "")
    return len(os.sched_getaffinity(0)) > 1 and (quota == "max" or int(quota) > int(period))


def runners():
    """Returns the runner processes of this test's queue."""
    state = f"XDG_STATE_HOME={os.environ['XDG_STATE_HOME']}\0".encode()
    found = []
    for folder in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            if (folder / "cmdline").read_bytes().endswith(b"queue\0run\0") and state in (
                folder / "environ"
            ).read_bytes():
                found.append(int(folder.name))
    return found


@pytest.fixture(autouse=True)
def _own_queue(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "state"))
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    yield
    for pid in runners():
        with contextlib.suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


def add(lab, changes):
    recipe, run = lab.prepare("llama-tied", changes)
    lab.detached.append(run)
    assert trainyard("queue", "add", recipe) == f"{run.folder}\n"
    return run


def listed():
    return [(Path(entry["path"]), entry["state"]) for entry in json.loads(trainyard("queue", "list", "--json"))]


def test_runs_wait_for_the_machine_take_turns_and_continue_after_a_failure(lab, tmp_path):
    in_the_way = lab.start("llama-tied", ENDLESS)
    trainyard("pause", in_the_way.folder)
    rows = shutil.copy(lab.defaults["data.train"], tmp_path)
    first, removed, last = (add(lab, SHORT) for _ in range(3))
    cannot_start = add(lab, {**SHORT, "data.train": rows})
    diverges = add(lab, {**SHORT, "optimizer.lr": 1e300})
    Path(rows).unlink()

    trainyard("queue", "move", last.folder, 99)
    trainyard("queue", "move", diverges.folder, 1)
    trainyard("queue", "remove", removed.folder)
    assert listed() == [(run.folder, "queued") for run in (diverges, first, cannot_start, last)]
    assert "not in the queue" in trainyard_fails(2, "queue", "move", removed.folder, 1).stderr

    trainyard("suspend", in_the_way.folder)
    last.wait_for("finished")
    wait_until(lambda: not runners())

    states = [run.status()["state"] for run in (diverges, first, cannot_start, removed)]
    assert (states, listed()) == (["failed", "finished", "failed", "stopped"], [])
    assert "train.jsonl" in cannot_start.status()["error"]
    assert diverges.events("failed")[0]["time"] < first.events("started")[0]["time"]
    assert first.events("finished")[0]["time"] < last.events("started")[0]["time"]
    assert_same_run(last, lab.train("llama-tied", SHORT))

    trainyard("queue", "add", last.folder, "train.max_steps=4")
    wait_until(lambda: (last.status()["state"], last.status()["step"]) == ("finished", 4))


@pytest.mark.machine_dependent
@pytest.mark.skipif(not has_two_cores(), reason="needs two cores")
def test_runs_that_fit_train_side_by_side(lab, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    runs = [add(lab, ENDLESS) for _ in range(2)]
    wait_until(lambda: [state for _, state in listed()] == ["running", "running"])
    for run in runs:
        trainyard("stop", run.folder)


@pytest.mark.parametrize(("blow", "state"), [(signal.SIGKILL, "interrupted"), (signal.SIGTERM, "stopped")])
def test_the_queue_survives_a_reboot(lab, blow, state):
    live, waiting = add(lab, ENDLESS), add(lab, SHORT)
    live.wait_for("running")
    trainyard("save", live.folder)

    for pid in (*runners(), parent_of(live.status()["pids"][0])):
        os.kill(pid, blow)
    live.wait_for(state)
    assert (waiting.status()["state"], runners()) == ("queued", [])

    assert [folder for folder, _ in listed()] == [live.folder, waiting.folder]
    wait_until(lambda: live.events("resumed"))
    # A signal that does not hit the queue runner is meant for the run.
    os.kill(parent_of(live.status()["pids"][0]), signal.SIGTERM)
    waiting.wait_for("finished")
    assert live.status()["state"] == "stopped"


def test_no_run_blocks_the_rest_of_the_queue(lab, faults, tmp_path, monkeypatch):
    in_the_way = lab.start("llama-tied", ENDLESS)
    trainyard("pause", in_the_way.folder)
    (tmp_path / "passing").mkdir()
    monkeypatch.chdir(tmp_path / "passing")
    unmounted = tmp_path / "disk/run"
    trainyard("queue", "add", lab.prepare("llama-tied", SHORT)[0], f"output={unmounted}")
    monkeypatch.chdir(tmp_path)
    on_a_full_disk, healthy = add(lab, SHORT), add(lab, SHORT)
    (tmp_path / "passing").rmdir()
    unmounted.parent.rename(tmp_path / "away")
    faults.arm(on_a_full_disk.folder)

    trainyard("stop", in_the_way.folder)
    healthy.wait_for("finished")

    assert listed() == [(unmounted, "queued"), (on_a_full_disk.folder, "queued")]
    faults.disarm()
    on_a_full_disk.wait_for("finished")
    (tmp_path / "away").rename(unmounted.parent)
    Run(unmounted, {}).wait_for("finished")


def test_the_queue_continues_once_its_full_disk_has_room(lab, faults, tmp_path):
    in_the_way = lab.start("llama-tied", ENDLESS)
    trainyard("pause", in_the_way.folder)
    first, second = add(lab, SHORT), add(lab, SHORT)

    # The queue's own file and its log.
    faults.arm(tmp_path / "state")
    trainyard("stop", in_the_way.folder)
    wait_until(lambda: faults.strikes > 3)
    faults.arm(first.folder / "checkpoints")
    first.wait_for("paused")
    faults.disarm()

    second.wait_for("finished")
    assert_same_run(first, second)


def test_allowing_changed_data_lasts_until_the_runs_turn(lab):
    run = lab.train_anew("llama-tied", SHORT)
    longer = (run.folder, "train.max_steps=4", f"data.train={lab.defaults['data.validation']}")
    assert "--allow-changed-inputs" in trainyard_fails(2, "queue", "add", *longer).stderr
    trainyard("queue", "add", *longer, "--allow-changed-inputs")
    run.wait_for("finished")
    assert run.status()["step"] == 4


def test_a_bad_recipe_or_a_newer_queue_is_rejected_and_makes_nothing(lab, tmp_path):
    recipe, run = lab.prepare("llama-tied", SHORT)
    assert "absent.jsonl" in trainyard_fails(2, "queue", "add", recipe, "data.train=absent.jsonl").stderr
    (tmp_path / "state/trainyard/queue.json").write_text('{"format": 2}')
    assert "format 2" in trainyard_fails(2, "queue", "add", recipe).stderr
    assert not run.folder.exists()


@pytest.mark.slow
def test_a_queued_run_keeps_what_it_needs_of_its_parent_and_grandparent(lab):
    steps = {"train.max_steps": 2}
    grandparent = lab.train_anew("llama-tied", steps)
    parent = lab.train_anew("llama-tied", {**steps, "model.source": grandparent.folder, "model.lora": True})
    expected = parent.metrics("validation")[-1]["loss"]
    in_the_way = lab.start("llama-tied", ENDLESS)
    trainyard("pause", in_the_way.folder)
    child = add(lab, {**steps, "model.source": parent.folder, "model.lora": True})
    for run in (grandparent, parent):
        shutil.rmtree(run.folder)
    assert listed() == [(child.folder, "queued")]

    trainyard("stop", in_the_way.folder)

    child.wait_for("finished")
    assert child.metrics("validation")[0]["loss"] == pytest.approx(expected, rel=1e-6)
