"""Inspecting, verifying and deleting checkpoints."""

import json
import shutil

import numpy as np
import pytest
from product import Run, trainyard, trainyard_fails, wait_until
from safetensors.torch import load_file, save_file
from settings import ENDLESS, LORA, layout

SHARDED = ("llama-biased", layout(2, zero=2))


@pytest.fixture
def run(lab, tmp_path):
    shared = lab.train(*SHARDED)
    return Run(shutil.copytree(shared.folder, tmp_path / "run"), shared.settings)


def tensors(run, *options):
    return {tensor["name"]: tensor for tensor in json.loads(trainyard("tensors", run.folder, "--json", *options))}


def damaged_steps(run, *options):
    listed = json.loads(trainyard("checkpoints", run.folder, "--json", *options))
    return [checkpoint["step"] for checkpoint in listed if checkpoint["damaged"]]


@pytest.mark.parametrize(
    ("case", "kind", "file"),
    [(SHARDED, "hf", "model.safetensors"), (("llama-tied", LORA), "peft", "adapter_model.safetensors")],
)
def test_tensors_describe_the_exported_weights(lab, case, kind, file, tmp_path):
    run = lab.train(*case)
    trainyard("export", run.folder, "--from", "epoch:1", "--format", kind, "--dtype", "fp32", "--out", tmp_path / "out")
    exported = {key.removeprefix("base_model.model."): each for key, each in load_file(tmp_path / "out" / file).items()}
    listed = tensors(run, "--from", "epoch:1")
    assert listed.keys() == exported.keys()
    for name, tensor in listed.items():
        values = exported[name].double().numpy()
        assert tensor["shape"] == list(values.shape), name
        assert tensor["norm"] == pytest.approx(np.linalg.norm(values), rel=1e-9), name
        assert (tensor["min"], tensor["max"], tensor["non_finite"]) == (values.min(), values.max(), 0), name
        assert tensor["histogram"] == np.histogram(values, bins=40)[0].tolist(), name
    assert len(trainyard("tensors", run.folder).splitlines()) == 1 + len(listed)


def test_tensors_count_what_is_not_finite_and_miss_no_piece(run):
    file = run.checkpoint(10) / "rank_0.safetensors"
    pieces = {key: piece.clone() for key, piece in load_file(file).items()}
    key = next(key for key in pieces if key.startswith("weight:"))
    name = key.split(":")[1]
    pieces[key][0], pieces[key][1] = float("nan"), float("inf")
    save_file(pieces, file)
    whole = run.tensors(10)[name].double()
    assert tensors(run)[name]["non_finite"] == 2
    assert tensors(run)[name]["norm"] == pytest.approx(whole[whole.isfinite()].norm().item())

    del pieces[key]
    save_file(pieces, file)
    assert f"elements of {name}, but the model has" in trainyard_fails(2, "tensors", run.folder).stderr


def test_only_checksums_find_a_flipped_bit(run):
    file = run.checkpoint(4) / "rank_1.safetensors"
    content = bytearray(file.read_bytes())
    content[-1] ^= 1
    file.write_bytes(content)
    assert damaged_steps(run) == []
    assert damaged_steps(run, "--checksums") == [4]
    assert damaged_steps(run, "--checksums", "--from", "step:5") == []


def test_delete_takes_one_checkpoint_and_leaves_a_pinned_one(run):
    assert "--from is required" in trainyard_fails(2, "delete", run.folder).stderr
    trainyard("pin", run.folder, "--from", "step:3")
    assert "is pinned" in trainyard_fails(2, "delete", run.folder, "--from", "step:3").stderr
    (run.checkpoint(4) / "branches").write_text("elsewhere\n")
    assert "A branch starts" in trainyard_fails(2, "delete", run.folder, "--from", "step:4").stderr

    trainyard("unpin", run.folder, "--from", "step:3")
    trainyard("delete", run.folder, "--from", "step:3")
    assert run.checkpoint_steps() == [1, 2, *range(4, 11)]
    assert len(list((run.folder / "checkpoints").iterdir())) == 9


def test_a_live_run_keeps_the_checkpoint_that_it_would_restart_from(lab):
    run = lab.start("llama-tied", ENDLESS)
    wait_until(lambda: len(run.checkpoint_steps()) > 1)
    trainyard("pause", run.folder)
    trainyard("save", run.folder)
    first, *rest = run.checkpoint_steps()
    assert "would resume from" in trainyard_fails(2, "delete", run.folder, "--from", "latest").stderr
    trainyard("delete", run.folder, "--from", f"step:{first}")
    assert run.checkpoint_steps() == rest

    trainyard("stop", run.folder)
    trainyard("delete", run.folder, "--from", "latest")
    assert run.checkpoint_steps() == rest[:-1]
