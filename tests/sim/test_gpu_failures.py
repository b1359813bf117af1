"""What a run does on GPUs that are old, busy, full or broken."""

import json
import shutil

import pytest
import yaml
from chat_client import chat_events, named
from product import PROGRAMS, attempt, overrides, trainyard, trainyard_fails
from safetensors.torch import load_file, save_file
from settings import BF16, ENDLESS, NO_VALIDATION, ON_GPUS, layout, placed

LLAMA = "preset:tiny-heads-64"
SHORT = {**NO_VALIDATION, "train.max_steps": 3, "optimizer.eps": 0.01}
WINDOWS = {**SHORT, **BF16, "task": "pretrain", "data.max_length": 128, "train.batch_size": 2}


def losses(run):
    return [row["loss"] for row in run.metrics()]


def messages(run, kind):
    return " ".join(event["message"] for event in run.events(kind))


def failure(lab, changes):
    recipe, run = lab.prepare(LLAMA, {**SHORT, **ON_GPUS, **changes})
    trainyard_fails(1, "train", recipe)
    assert not run.events("restarted") and not run.metrics()
    return run.status()["error"]


@pytest.mark.parametrize(
    ("gpus", "options", "cause"),
    [
        ("v100", {}, "GPU 0 (Simulated Tesla V100) has compute capability 7.0"),
        ("h100", {"driver": "12.4"}, "CUDA 12.4"),
    ],
)
def test_what_cannot_run_is_rejected_by_name(lab, simulated, gpus, options, cause):
    recipe, run = lab.prepare(LLAMA, {"parallel.device": "auto"})
    with simulated(gpus, **options):
        for command in ("check", "train"):
            assert cause in trainyard_fails(2, command, recipe).stderr
    assert not run.folder.exists()


def test_an_old_or_weak_gpu_is_left_out(lab, simulated):
    with simulated("v100,rtx4090,t4,rtx4090") as machine:
        recipe, run = lab.prepare(LLAMA, {**SHORT, **ON_GPUS})
        notes = attempt(PROGRAMS / "trainyard", "train", recipe).stderr
        assert sorted(report["gpus"] for report in machine.reports()) == [[1], [3]]
        findings = json.loads(trainyard("doctor", "--json"))
    assert "GPU 0 (Simulated Tesla V100)" in notes and "GPU 2 (Simulated Tesla T4)" in notes
    with simulated("h100"):
        trainyard("resume", run.folder, "parallel.devices=all", "train.max_steps=4")
    assert losses(run)[:3] == pytest.approx(losses(lab.train(LLAMA, SHORT)), rel=1e-5) and len(losses(run)) == 4
    assert [finding["level"] for finding in findings if finding["topic"] in ("GPU 0", "Ranks")] == ["note", "ok"]


def test_the_plan_is_for_the_memory_that_is_free_on_the_gpu_that_cuda_means(lab, simulated):
    big = {**ON_GPUS, **BF16, "model.lora.rank": 16}
    recipe, run = lab.prepare("preset:llama2-7b", big)
    with simulated("rtx4090:2", values=False, busy=14_000):
        refusal = trainyard_fails(2, "check", recipe, "parallel.devices=0").stderr
        trainyard("check", recipe, "parallel.devices=1")
        # The process that holds the GPU may have exited by the time a queued run starts.
        trainyard("queue", "add", recipe, "parallel.devices=0")
        run.wait_for("failed")
    assert "running programs hold 14.7 GB" in refusal and "End those programs" in refusal
    assert "The queue could not start" in run.status()["error"]


@pytest.mark.parametrize(
    ("fault", "changes", "words"),
    [
        ("connection", {}, "no data arrived within 3 s"),
        ("hang", {"parallel.pipeline": 2}, "no data arrived within 3 s"),
        ("corruption", {}, "an all-reduce delivered wrong data"),
    ],
)
def test_a_link_that_fails_ends_the_run_before_its_first_step(lab, simulated, monkeypatch, fault, changes, words):
    monkeypatch.setenv("TRAINYARD_CONNECT_SECONDS", "3")
    with simulated("rtx4090:2", fault=fault):
        error = failure(lab, changes)
    assert words in error and "NCCL_P2P_DISABLE=1" in error


@pytest.mark.slow
def test_a_hang_in_a_later_step_restarts_the_run(lab, simulated):
    changes = {**SHORT, **ON_GPUS, "parallel.heartbeat_timeout": 1, "parallel.chunk_size": 10**6}
    with simulated("rtx4090:2", fault="hang@12"):
        run = lab.train_anew(LLAMA, changes)
    assert "The GPUs are hung: no rank has made progress for 10 s" in messages(run, "restarted")
    assert losses(run) == pytest.approx(losses(lab.train(LLAMA, SHORT)), rel=1e-5)


@pytest.mark.parametrize(("gpus", "fault"), [(1, "cublas-memory"), (2, "nccl-memory")])
def test_a_gpu_that_is_full_from_the_start_changes_no_setting(lab, simulated, gpus, fault):
    with simulated(f"rtx4090:{gpus}", fault=fault):
        assert "The GPU is full before the model is loaded" in failure(lab, {})


# Without values there is no self-test, so cuBLAS first allocates memory during a step.
@pytest.mark.parametrize(
    ("fault", "changes", "remedy"),
    [("allocation@8", {}, "micro-batches now hold"), ("cublas-memory", layout(1, 2, 1), "recomputes every layer")],
)
def test_any_librarys_out_of_memory_error_in_a_step_restarts_with_less(lab, simulated, fault, changes, remedy):
    with simulated("rtx4090", values=False, fault=fault):
        run = lab.train_anew(LLAMA, {**SHORT, **ON_GPUS, **changes})
    assert "out of memory" in messages(run, "restarted") and remedy in messages(run, "restarted")
    assert len(run.metrics()) == 3


def test_a_run_that_can_pin_nothing_trains_and_saves_all_the_same(lab, simulated):
    with simulated("rtx4090", fault="pin@4"):
        run = lab.train_anew(LLAMA, {**SHORT, **ON_GPUS, **layout(1, 3), **placed("cpu")})
    assert not run.events("restarted") and run.checkpoint_steps() == [1, 2, 3]
    assert "cannot be pinned" in (run.folder / "logs/rank_0.log").read_text()
    assert losses(run) == pytest.approx(losses(lab.train(LLAMA, SHORT)), rel=1e-5)


def test_wrong_matmuls_end_the_run_before_its_first_step(lab, simulated):
    with simulated("rtx4090", fault="skipped:aten::mm"):
        error = failure(lab, {})
    assert "GPU 0 computes wrong results" in error and "driver" in error
    with simulated("rtx4090", fault="skipped:aten::mm"):
        assert "A matmul differs" in trainyard_fails(1, "doctor").stdout


def test_generation_says_why_it_has_no_gpu(simulated):
    command = ("generate", "preset:llama2-7b", "the yard")
    with simulated("rtx4090", values=False, busy=20_000):
        (line,) = trainyard_fails(1, *command).stderr.splitlines()
    assert "out of memory" in line and line.endswith("--device cpu.")
    with simulated("v100"):
        assert "[--device] GPU 0 (Simulated Tesla V100)" in trainyard_fails(2, *command, "--device", "cuda").stderr
        assert (
            "The CPU is used" in attempt(PROGRAMS / "trainyard", "generate", LLAMA, "a", "--max-new-tokens", 1).stderr
        )


@pytest.mark.parametrize(
    ("gpu", "fault", "notice"),
    [
        ("rtx4090", "skipped:glu_backward", "The fused kernels are off"),
        ("rtx4090", "skipped:aten::_flash_attention_backward@2", "Flash attention is off"),
        ("t4", "skipped:aten::_efficient_attention_forward", "Memory-efficient attention is off"),
        # The self-test makes the first call of each kind.
        ("h100", "cudnn-forward@3", "cuDNN's attention is off"),
        ("h100", "cudnn-backward@2", "cuDNN's attention is off"),
        ("rtx5090", "cudnn-forward", None),
    ],
)
def test_a_kernel_that_fails_is_replaced(lab, simulated, gpu, fault, notice):
    with simulated(gpu, fault=fault):
        run = lab.train_anew(LLAMA, {**WINDOWS, **ON_GPUS, "train.precision": "auto", "train.loss_scale.initial": 256})
    said = messages(run, "notice")
    assert notice in said if notice else " off, " not in said
    assert not run.events("restarted")
    expected = lab.train(LLAMA, {**WINDOWS, "train.precision": "fp32"}).metrics()
    for key, tolerance in (("loss", 1e-2), ("grad_norm", 3e-2)):
        assert [row[key] for row in run.metrics()] == pytest.approx([row[key] for row in expected], rel=tolerance)


@pytest.mark.parametrize("model", [LLAMA, "preset:tiny-heads-128"])
def test_a_later_chat_message_is_read_at_once_and_answered_as_on_the_cpu(lab, simulated, model):
    source = lab.train(model, SHORT).folder
    requests = [{"content": "the slow train"}, {"content": "yard " * 100}]
    expected = named(chat_events(source, requests, "--max-new-tokens", 3), "reply")
    with simulated("t4") as machine:
        replies = named(chat_events(source, requests, "--max-new-tokens", 3), "reply")
    assert [reply["text"] for reply in replies] == [reply["text"] for reply in expected]
    assert replies[1]["cached_tokens"] > 0
    # Prefilling the 500 tokens one at a time would take over 30,000 kernel launches.
    assert machine.reports()[0]["launches"] < 3000


def test_a_7b_model_answers_a_long_prompt_on_a_t4(simulated):
    """Neither fp32 weights nor a full matrix of attention scores would fit."""
    with simulated("t4", values=False) as machine:
        trainyard("generate", "preset:llama2-7b", "yard " * 100, "--max-new-tokens", 2)
        trainyard("generate", "preset:qwen2.5-1.5b", "yard " * 1600, "--max-new-tokens", 2)
    assert machine.reports()[1]["peak_bytes"] < 5e9


def test_a_model_that_overflows_fp16_says_so_and_answers_in_fp32(lab, simulated, tmp_path):
    shutil.copytree(lab.model("llama-biased"), tmp_path / "model")
    weights = load_file(tmp_path / "model/model.safetensors")
    weights["model.layers.0.mlp.down_proj.bias"][0] = 1e5
    save_file(weights, tmp_path / "model/model.safetensors")
    command = ("generate", tmp_path / "model", "the yard", "--max-new-tokens", 3)
    expected = trainyard(*command)
    with simulated("t4"):
        assert "--precision fp32" in trainyard_fails(1, *command).stderr
        assert trainyard(*command, "--precision", "fp32") == expected


def test_queued_runs_spread_over_the_gpus_that_are_not_left_out(lab, simulated):
    with simulated("t4,rtx4090:2", values=False):
        runs = [lab.prepare(LLAMA, {**ENDLESS, **ON_GPUS, "parallel.ranks": 1}) for _ in range(2)]
        for recipe, run in runs:
            lab.detached.append(run)
            trainyard("queue", "add", recipe)
        for _, run in runs:
            run.wait_for("running")
        for _, run in runs:
            trainyard("stop", run.folder)
    assert [yaml.safe_load((run.folder / "recipe.yaml").read_text())["parallel"]["devices"] for _, run in runs] == [
        [1],
        [2],
    ]


@pytest.mark.slow
def test_ranks_may_share_a_gpu_over_gloo(lab, simulated):
    shared = {"parallel.backend": "gloo", "parallel.devices": [0, 0], **layout(2, 2, 1)}
    recipe, _ = lab.prepare(LLAMA, {**SHORT, **ON_GPUS})
    with simulated("rtx4090"):
        trainyard("verify", recipe, *overrides(shared))
