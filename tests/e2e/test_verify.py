"""`trainyard verify` passes correct layouts, and fails when a gradient is wrong."""

import json
import signal
import subprocess
import sys

import pytest
from product import PROGRAMS, TIMEOUT_SECONDS, trainyard, trainyard_fails, wait_until
from settings import BF16, DROPOUT, RECOMPUTE, layout, loss_scale, pipeline, placed

VICTIM = "model.layers.1.mlp.down_proj.weight"

# A wrapper around the engine. Between verify's two runs, it changes one element of one gradient of the second step.
TAMPERING_ENGINE = """#!{python}
import json, os, struct, sys

if sys.argv[1] == "verify-compare":
    with open(sys.argv[2] + "/step_2/rank_0.safetensors", "r+b") as file:
        (header_bytes,) = struct.unpack("<Q", file.read(8))
        begin, end = json.loads(file.read(header_bytes))["gradient:{victim}:0"]["data_offsets"]
        file.seek(8 + header_bytes + begin)
        values = struct.unpack(f"<{{(end - begin) // 4}}f", file.read(end - begin))
        file.seek(8 + header_bytes + end - 4)
        file.write(struct.pack("<f", values[-1] + float("{error}") * max(map(abs, values))))
os.execv("{engine}", ["{engine}", *sys.argv[1:]])
"""


@pytest.fixture(autouse=True)
def scratch(tmp_path, monkeypatch):
    """The parent of verify's scratch folder, which must be empty however the test ends."""
    folder = tmp_path / "scratch"
    folder.mkdir()
    monkeypatch.setenv("TMPDIR", str(folder))
    yield folder
    assert not list(folder.iterdir())


def plant(error, folder, monkeypatch):
    engine = folder / "trainyard-engine"
    engine.write_text(
        TAMPERING_ENGINE.format(python=sys.executable, engine=PROGRAMS / engine.name, victim=VICTIM, error=error)
    )
    engine.chmod(0o755)
    for part in ("trainyard-engine.so", "torch"):
        (folder / part).symlink_to(PROGRAMS / part)
    monkeypatch.setenv("TRAINYARD_BIN_DIR", str(folder))


def test_a_pipeline_agrees_in_every_tensor_and_the_output_is_left_alone(lab):
    recipe, run = lab.prepare("llama-tied", pipeline(2))
    run.folder.mkdir()
    (run.folder / "metrics.jsonl").write_text("precious")

    result = json.loads(trainyard("verify", recipe, "--json"))

    assert (result["agrees"], result["compared_steps"], result["tolerance"]) == (True, 3, 1e-5)
    # The embedding, nine tensors in each of two layers, and the last norm.
    assert len({tensor["name"] for tensor in result["tensors"]}) == 20
    assert all(tensor["largest"] > 0 for tensor in result["tensors"])
    # A different summation order rounds differently, so identical results would mean that one computation ran twice.
    assert 0 < result["tensors"][0]["difference"] <= 1e-5
    assert [(file.name, file.read_text()) for file in run.folder.iterdir()] == [("metrics.jsonl", "precious")]


def test_lora_gets_a_gradient_in_every_tensor_despite_a_warm_up(lab):
    changes = {**layout(2, zero=3, micro_batch_size=1), **placed("cpu"), **DROPOUT, **RECOMPUTE, **BF16}
    recipe, _ = lab.prepare("gpt2", {**changes, "schedule.warmup_steps": 100, "train.max_steps": 1})
    result = json.loads(trainyard("verify", recipe, "--steps", 2, "--json"))
    assert (result["agrees"], result["compared_steps"]) == (True, 2)
    assert all(tensor["largest"] > 0 for tensor in result["tensors"])


def test_a_wrong_gradient_fails_by_name(lab, tmp_path, monkeypatch):
    plant(1e-4, tmp_path, monkeypatch)
    result = trainyard_fails(1, "verify", lab.prepare("llama-tied", layout(1, zero=2, micro_batch_size=1))[0])
    assert f"The largest difference is in {VICTIM} at step 2" in result.stderr
    (marked,) = (line.split() for line in result.stdout.splitlines() if "differs" in line)
    assert (marked[0], marked[2], marked[3]) == ("1.0e-04", "2", VICTIM)


def test_a_nan_fails_under_any_tolerance(lab, tmp_path, monkeypatch):
    plant("nan", tmp_path, monkeypatch)
    result = trainyard_fails(1, "verify", lab.prepare("llama-tied", {})[0], "--tolerance", 1e30, "--json")
    verdict = json.loads(result.stdout)
    assert (verdict["agrees"], verdict["tensors"][0]["name"], verdict["tensors"][0]["difference"]) == (
        False,
        VICTIM,
        None,
    )
    assert f"a value of {VICTIM} is not finite" in result.stderr


def test_fp16_compares_the_steps_that_do_not_overflow(lab):
    recipe, _ = lab.prepare("gpt2", {**layout(1, zero=2, micro_batch_size=1), **loss_scale(initial=2**24)})
    result = json.loads(trainyard("verify", recipe, "--steps", 2, "--json"))
    assert (result["agrees"], result["compared_steps"]) == (True, 2)
    assert result["skipped_steps"] > 0


def test_comparing_nothing_fails(lab):
    recipe, _ = lab.prepare("gpt2", loss_scale(initial=2**30, dynamic=False))
    assert "Nothing was compared" in trainyard_fails(1, "verify", recipe).stderr


@pytest.mark.parametrize("argument", ["--steps=0", "--tolerance=nan", "--tolerance=-1", "data.train=absent.jsonl"])
def test_bad_input_is_rejected(lab, argument):
    result = trainyard_fails(2, "verify", lab.prepare("gpt2", {})[0], argument)
    assert (result.stdout, result.stderr.count("error: ")) == ("", 1)


def test_ctrl_c_leaves_nothing(lab, scratch):
    command = [PROGRAMS / "trainyard", "verify", lab.prepare("gpt2", {})[0], "--steps=1000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: any(scratch.glob("*/step_1")) or process.poll() is not None)
        process.send_signal(signal.SIGINT)
        _, errors = process.communicate(timeout=TIMEOUT_SECONDS)
    assert process.returncode == 1
    assert "Interrupted" in errors
