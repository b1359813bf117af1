"""A resumed run equals the uninterrupted run: bit for bit in the same layout, and up to rounding in another."""

import itertools
import json
import shutil
from pathlib import Path

import materials
import pytest
import reference
from product import Run, assert_same_run, overrides, trainyard, trainyard_fails
from resuming import train_in_parts
from settings import BF16, DROPOUT, LORA, NO_VALIDATION, layout, loss_scale, pipeline

SHUFFLED = {"data.shuffle": True, "schedule.warmup_steps": 4}
CASES = {
    "fp32-two-ranks": ("llama-tied", {**SHUFFLED, **layout(2, zero=2, micro_batch_size=2)}),
    "bf16-moments": ("llama-tied", {**SHUFFLED, **BF16, "optimizer.moments": "bf16"}),
    "bf16-lora-dropout": ("gpt2", {**SHUFFLED, **BF16, **DROPOUT, "train.deterministic": True}),
}
FORMATS = Path(__file__).parents[1] / "formats"


def test_a_run_stopped_at_every_step_is_the_uninterrupted_one(lab, faults):
    rows = materials.write_rows(lab.folder / "seven.jsonl", materials.chats(7, seed=3))
    sizes = {"data.train": rows, "train.epochs": 3, "train.batch_size": 2}
    changes = {**SHUFFLED, **sizes, "model.dropout": 0.2, **loss_scale(initial=2**18, window=2, hysteresis=1)}
    uninterrupted = lab.train("gpt2", changes)
    scales = [row["loss_scale"] for row in uninterrupted.metrics()]
    assert any(row.get("skipped") for row in uninterrupted.metrics())
    assert any(later > earlier for earlier, later in itertools.pairwise(scales))

    resumed = train_in_parts(lab, faults, "gpt2", changes, [(1, {})] * 12)

    assert len(resumed.events("resumed")) == 11
    assert_same_run(resumed, uninterrupted)


@pytest.mark.parametrize("case", CASES)
def test_a_resumed_run_is_identical_to_an_uninterrupted_one(lab, faults, case):
    # Interrupted once during warmup, and once in the middle of the second epoch.
    resumed = train_in_parts(lab, faults, *CASES[case], [(3, {}), (4, {}), (3, {})])
    assert_same_run(resumed, lab.train(*CASES[case]))


def test_one_run_passes_through_four_layouts(lab, faults):
    changes = {**SHUFFLED, "optimizer.eps": 1e-2}
    uninterrupted = lab.train("llama-tied", changes)
    layouts = [layout(2, zero=3), layout(3, zero=1), pipeline(2), {**layout(1, zero=0), "parallel.pipeline": 1}]

    run = train_in_parts(lab, faults, "llama-tied", changes, zip((2, 2, 3, 3), layouts, strict=True))

    assert [len(event["ranks"]) for event in run.events("memory")] == [2, 3, 2, 1]
    for row, expected in zip(run.metrics(), uninterrupted.metrics(), strict=True):
        assert (row["step"], row["tokens"], row["lr"]) == (expected["step"], expected["tokens"], expected["lr"])
        assert row["loss"] == pytest.approx(expected["loss"], abs=1e-5)
    reference.assert_tensors_agree(run.tensors(10), uninterrupted.tensors(10), 1e-5)


@pytest.mark.parametrize(("ranks", "zero", "start"), [(3, 1, "step:7"), (1, 0, "epoch:1")])
def test_a_branch_in_another_layout_agrees_to_rounding(lab, ranks, zero, start, tmp_path):
    uninterrupted = lab.train(*CASES["fp32-two-ranks"])
    branch = Run(tmp_path / "branch", uninterrupted.settings)

    trainyard("resume", uninterrupted.folder, "--from", start, "--into", branch.folder, *overrides(layout(ranks, zero)))

    assert len(list(branch.checkpoint(10).glob("rank_*.safetensors"))) == ranks
    for row, expected in zip(branch.metrics()[-3:], uninterrupted.metrics()[-3:], strict=True):
        assert (row["step"], row["tokens"], row["lr"]) == (expected["step"], expected["tokens"], expected["lr"])
        assert row["loss"] == pytest.approx(expected["loss"], abs=reference.TOLERANCE)
    reference.assert_tensors_agree(branch.tensors(10), uninterrupted.tensors(10))


def test_a_resume_seeks(lab):
    """Resumes at a step so late that replaying the earlier ones would never finish."""
    run = lab.train_anew("llama-tied", {**SHUFFLED, "train.max_steps": 2})
    file = run.checkpoint(2) / "manifest.json"
    late = {"step": 5 * 10**8 + 2, "updates": 5 * 10**8 + 2, "epoch": 10**8 + 1}
    file.write_text(json.dumps(json.loads(file.read_text()) | late))

    trainyard("resume", run.folder, "train.max_steps=0", f"train.epochs={late['epoch']}")

    assert [(row["step"] - late["step"], row["samples"]) for row in run.metrics()[2:]] == [(1, 5), (2, 5), (3, 1)]


def test_a_lora_checkpoint_holds_the_adapter_alone(lab):
    run = lab.train("llama-tied", {**LORA, **NO_VALIDATION, "train.max_steps": 1, "schedule.warmup_steps": 0})
    assert run.tensors(1).keys() == reference.trained_parameters(reference.model_for(run.settings)).keys()
    assert all("lora_" in name for name in run.tensors(1))


@pytest.fixture
def stored(request, tmp_path):
    """A run saved by an earlier version, with the losses of its uninterrupted original."""
    folder = shutil.copytree(FORMATS / getattr(request, "param", "1"), tmp_path / "stored")
    return Run(folder / "run", {}), json.loads((folder / "losses.json").read_text())


@pytest.mark.parametrize("stored", sorted(path.name for path in FORMATS.iterdir() if path.is_dir()), indirect=True)
def test_a_stored_run_of_each_format_resumes(stored):
    run, losses = stored
    assert run.status()["state"] == "interrupted"
    assert len(json.loads(trainyard("samples", run.folder, 2, "--json"))) == 2

    trainyard("resume", run.folder)

    assert run.events("resumed")[-1]["step"] > 0
    assert [row["loss"] for row in run.metrics()] == pytest.approx(losses, abs=1e-4)


def test_the_format_that_is_written_has_a_stored_run(lab):
    run = lab.train(*CASES["fp32-two-ranks"])
    version = (run.folder / "recipe.yaml").read_text().split("\n")[0].removeprefix("format: ")
    manifests = [run.checkpoint(10) / "manifest.json", *(FORMATS / version).glob("run/checkpoints/*/manifest.json")]
    assert len(manifests) > 1
    assert len({json.loads(file.read_text())["format"] for file in manifests}) == 1


@pytest.mark.parametrize(("pattern", "mark"), [("recipe.yaml", "format: "), ("*/*/manifest.json", '"format": ')])
def test_a_newer_format_is_rejected_and_left_alone(stored, pattern, mark):
    run, _ = stored
    file = max(run.folder.glob(pattern))
    file.write_text(file.read_text().replace(f"{mark}1", f"{mark}99", 1))
    before = {path: path.read_bytes() for path in run.folder.rglob("*") if path.is_file()}

    assert "format 99, and this version reads up to" in trainyard_fails(2, "resume", run.folder).stderr
    assert {path: path.read_bytes() for path in run.folder.rglob("*") if path.is_file()} == before
