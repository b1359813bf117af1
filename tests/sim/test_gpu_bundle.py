"""Runs the GPU bundle's checks and benchmarks on simulated GPUs."""

import subprocess
import sys

import pytest
from product import PROGRAMS, execute

pytestmark = [pytest.mark.slow, pytest.mark.timeout(2400)]


@pytest.fixture(scope="module")
def bundle(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bundle")
    execute(PROGRAMS.parents[1] / "packaging/gpu-bundle/pack.sh", PROGRAMS, folder)
    return folder


def outcomes(bundle, *words, status=0):
    command = [sys.executable, bundle / "run.py", "--out", bundle / "results.md", "--rounds", "1", *words]
    result = subprocess.run(command, capture_output=True, text=True, timeout=2300)
    assert result.returncode == status, result.stdout + result.stderr
    table = (bundle / "results.md").read_text()
    assert "simulated" in table and "tokens/s" not in table
    return {cells[1].strip(): cells[2].strip() for line in table.splitlines() if len(cells := line.split("|")) > 3}


def test_every_check_passes(bundle, simulated):
    with simulated("h100:2"):
        found = outcomes(bundle, "checks")
    assert "skipped" not in found.values() and "NCCL pipeline bf16" in found


def test_the_peer_has_our_losses(bundle, simulated):
    with simulated("h100"):
        outcomes(bundle, "speed")
    assert (bundle / "results.md").read_text().count("with losses within") == 2


def test_real_sizes_run_and_peak_as_planned(bundle, simulated):
    with simulated("h100", values=False):
        found = outcomes(bundle)
    # The host's memory decides whether the 7B model's state can be offloaded.
    assert list(found.values()).count("ok") >= 6


def test_a_t4_skips_bf16_and_a_wrong_kernel_fails(bundle, simulated):
    with simulated("t4"):
        found = outcomes(bundle, "QLoRA bf16", "QLoRA fp16")
    assert (found["QLoRA bf16"], found["QLoRA fp16"]) == ("skipped", "ok")
    with simulated("t4", fault="skipped:glu"):
        assert outcomes(bundle, "QLoRA fp16", status=1)["QLoRA fp16"] == "FAILED"
