"""A run whose ranks die, hang or run out of memory restarts by itself and gives the same result."""

import shutil
import signal
from pathlib import Path

import materials
import pytest
import soak
from product import assert_same_run, trainyard, trainyard_fails, wait_until
from settings import ENDLESS, NO_VALIDATION, layout

TWO_RANKS = layout(2, zero=2)
IMPATIENT = {"parallel.heartbeat_timeout": 2}


@pytest.mark.parametrize(
    ("blow", "message"),
    [(signal.SIGKILL, "Rank 1 was killed by signal 9"), (signal.SIGSTOP, "Rank 1 is frozen")],
    ids=["killed", "frozen"],
)
def test_a_lost_rank_is_named_and_the_run_restarts_as_often_as_allowed(lab, blow, message):
    run = lab.start("llama-tied", {**ENDLESS, **TWO_RANKS, **IMPATIENT, "train.max_restarts": 1})
    pids = []
    for starts in (1, 2):
        wait_until(lambda starts=starts: len(run.events("started") + run.events("resumed")) == starts)
        pids += run.status()["pids"]
        run.signal_rank(1, blow)
    run.wait_for("failed")

    (restart,) = run.events("restarted")
    assert restart["message"].startswith(message)
    assert run.status()["error"].startswith(message) and "train.max_restarts" in run.status()["error"]
    assert len(set(pids)) == 4 and not any(Path(f"/proc/{pid}").exists() for pid in pids)


def test_a_rank_frozen_before_its_first_heartbeat_is_found(lab):
    run = lab.start("llama-tied", {**ENDLESS, **IMPATIENT})
    run.signal_rank(0, signal.SIGSTOP)
    wait_until(lambda: run.events("restarted") and run.metrics())
    assert "Rank 0 is frozen" in run.events("restarted")[0]["message"]


def test_a_slow_rank_is_not_taken_for_dead(lab, faults):
    faults.arm("samples.jsonl", call=2, seconds=5)
    run = lab.train_anew("llama-tied", {**TWO_RANKS, **IMPATIENT})
    assert (faults.strikes, run.events("restarted")) == (1, [])


def test_a_paused_run_comes_back_paused(lab):
    run = lab.start("llama-tied", ENDLESS)
    wait_until(lambda: run.status()["step"] > 0)
    trainyard("pause", run.folder)
    trainyard("save", run.folder)
    step = run.status()["step"]

    run.signal_rank(0, signal.SIGKILL)
    wait_until(lambda: run.events("resumed"))
    trainyard("stop", run.folder)

    assert run.status()["step"] == step


def test_a_restart_rejects_data_that_changed_under_the_run(lab, tmp_path):
    rows = shutil.copy(lab.defaults["data.train"], tmp_path)
    run = lab.start("llama-tied", {**ENDLESS, "data.train": rows})
    run.wait_for("running")
    materials.write_rows(Path(rows), materials.chats(21, seed=9))

    run.signal_rank(0, signal.SIGKILL)
    run.wait_for("failed")

    assert "The training data has changed" in run.status()["error"]
    assert len(run.events("restarted")) == 1


def test_a_run_whose_folder_is_deleted_ends(lab):
    run = lab.start("llama-tied", ENDLESS)
    trainyard("pause", run.folder)
    (pid,) = run.status()["pids"]
    while run.folder.exists():
        # Until the run notices the deletion, it may write its status into the folder.
        shutil.rmtree(run.folder, ignore_errors=True)
    wait_until(lambda: not Path(f"/proc/{pid}").exists())
    assert not run.folder.exists()


def room_for(tokens, roomy):
    (rank,) = roomy.memory()
    return rank["peak_state_bytes"] + (rank["peak_tensor_bytes"] - rank["peak_state_bytes"]) * tokens // 1000


@pytest.fixture
def tight(lab, faults):
    """Each step has 1,000 tokens, but memory suffices for only 700."""
    rows = materials.write_rows(lab.folder / "even.jsonl", materials.token_rows([100] * 30, seed=1))
    changes = {"data.train": rows, "train.batch_size": 10, "train.epochs": 1, "optimizer.eps": 1e-2, **NO_VALIDATION}
    roomy = lab.train("llama-tied", changes)
    faults.tensor_heap_bytes = room_for(700, roomy)
    return roomy


def test_out_of_memory_restarts_with_a_smaller_micro_batch(lab, tight):
    run = lab.train_anew("llama-tied", tight.settings)

    assert "out of memory" in run.events("restarted")[0]["message"]
    assert [event["settings"] for event in run.events("changed")] == [{"train.micro_batch_tokens": 500}]
    assert [row["loss"] for row in run.metrics()] == pytest.approx([row["loss"] for row in tight.metrics()], abs=1e-5)


def test_out_of_memory_leaves_a_chosen_micro_batch_alone(lab, tight):
    recipe, run = lab.prepare("llama-tied", {**tight.settings, "train.micro_batch_size": 10})
    message = trainyard_fails(1, "train", recipe).stderr
    assert "out of memory" in message and "train.micro_batch_size=auto" in message
    assert run.events("restarted") == []


def test_out_of_memory_gives_up_at_one_sample(lab, faults, tight):
    faults.tensor_heap_bytes = room_for(30, tight)
    recipe, run = lab.prepare("llama-tied", {**tight.settings, "train.micro_batch_tokens": 200})
    assert "out of memory" in trainyard_fails(1, "train", recipe).stderr
    assert [event["settings"] for event in run.events("changed")] == [{"train.micro_batch_tokens": 100}]


@pytest.mark.slow
def test_a_short_soak(tmp_path):
    disturbed, undisturbed, kills = soak.soak(tmp_path, kills=10, seed=1)
    assert_same_run(disturbed, undisturbed)
    assert kills["inside a save"] >= 1 and kills["the supervisor"] >= 1 and kills["a rank"] >= 1
