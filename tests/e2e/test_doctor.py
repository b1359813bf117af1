"""Tests `trainyard doctor` on this machine, and with failures injected by tests/support/broken_machine.cpp."""

import contextlib
import ctypes
import json

import pytest
from product import PROGRAMS, attempt

BROKEN = PROGRAMS.parent / "tests" / "bin" / "libbroken_machine.so"


def doctor(*options):
    """Runs `trainyard doctor`, and groups its findings by topic."""
    result = attempt(PROGRAMS / "trainyard", "doctor", "--json", *options)
    findings = {}
    for finding in json.loads(result.stdout):
        findings.setdefault(finding["topic"], []).append(finding)
        assert (finding["level"] == "ok") == (finding["remedy"] is None)
    has_problem = any(finding["level"] == "problem" for some in findings.values() for finding in some)
    assert result.returncode == has_problem
    return findings


@pytest.fixture
def driver(tmp_path, monkeypatch):
    def install(cuda, gpus):
        (tmp_path / "libcuda.so.1").symlink_to(BROKEN)
        monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
        monkeypatch.setenv("DRIVER_CUDA", str(cuda))
        monkeypatch.setenv("DRIVER_GPUS", str(gpus))

    return install


def test_data_goes_both_ways_between_every_pair_of_ranks():
    findings = doctor("--device", "cpu", "--ranks", 3)

    assert [link["text"].partition(", at")[0] for link in findings["Link"]] == [
        f"Rank {a} to {b}: arrived intact" for a in range(3) for b in range(3) if a != b
    ]
    assert findings["Ranks"][0]["level"] == "ok"
    assert str((PROGRAMS / "torch").resolve()) in findings["LibTorch"][0]["text"]
    assert {"Trainyard", "Arrow", "CUDA", "CPU", "Memory", "Disk"} <= findings.keys()


def test_data_that_arrives_changed_is_found(monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", str(BROKEN))
    findings = doctor("--device", "cpu")

    assert [link["level"] for link in findings["Link"]] == ["problem", "problem"]
    assert "all-reduce is wrong" in findings["Ranks"][0]["text"]


def test_ranks_that_never_finish_are_ended_and_leave_nothing(tmp_path, monkeypatch):
    monkeypatch.setenv("TMPDIR", str(tmp_path))
    assert "not done after 0 s, and were connecting" in doctor("--device", "cpu", "--wait", 0)["Ranks"][0]["text"]
    assert not list(tmp_path.iterdir())


@pytest.mark.machine_dependent
def test_no_driver_is_reported():
    with contextlib.suppress(OSError):
        ctypes.CDLL("libcuda.so.1")
        pytest.skip("this machine has a driver")
    findings = doctor("--device", "cuda")
    assert findings["CUDA"][0]["text"].startswith("No NVIDIA driver")
    assert findings["Ranks"][0]["level"] == "problem"


def test_a_driver_with_no_gpu_is_distinguished_from_none(driver, monkeypatch):
    driver(13000, gpus=0)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "7")
    (finding,) = doctor("--device", "cuda")["CUDA"]
    assert "finds no GPU" in finding["text"]
    assert 'CUDA_VISIBLE_DEVICES is "7"' in finding["remedy"]


def test_an_old_driver_and_an_old_gpu_are_problems(driver):
    driver(12040, gpus=1)
    findings = doctor("--device", "cuda")

    assert "CUDA 12.4, which is too old" in findings["CUDA"][0]["text"]
    assert "An old GPU" in findings["GPU 0"][0]["text"] and "6.1" in findings["GPU 0"][0]["text"]
    assert "Turing" in findings["GPU 0"][0]["remedy"]


def test_a_folder_that_cannot_be_written_and_a_missing_pytorch_are_problems(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setenv("TRAINYARD_DATA_CACHE", str(tmp_path / "file" / "cache"))
    monkeypatch.setenv("TRAINYARD_LIBTORCH", str(tmp_path))
    findings = doctor()

    (unwritable,) = (disk for disk in findings["Disk"] if disk["level"] == "problem")
    assert "TRAINYARD_DATA_CACHE" in unwritable["remedy"]
    assert "TRAINYARD_LIBTORCH" in findings["LibTorch"][0]["remedy"]
