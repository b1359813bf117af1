"""The simulator fails a program that misuses a GPU, even where real hardware might not."""

import sys

import pytest
from product import attempt, free_port, trainyard_fails
from settings import ON_GPUS, layout, placed

TWO_RANKS = """
import os, torch.distributed as dist
rank = int(os.fork() == 0)
torch.cuda.set_device({gpu})
dist.init_process_group("nccl", "tcp://127.0.0.1:{port}", rank=rank, world_size=2)
x = torch.ones(8, device="cuda")
calls = [lambda: dist.all_reduce(x), lambda: dist.all_gather_into_tensor(x, x[4 * rank : 4 * rank + 4])]
for call in calls[:: {order}]:
    call()
assert x.sum().item() == 16
dist.destroy_process_group()
"""
SIDE_STREAM = """
x, side = torch.zeros(8, device="cuda"), torch.cuda.Stream()
side.wait_stream(torch.cuda.current_stream())
with torch.cuda.stream(side):
    x.add_(1)
{wait}
assert x.sum().item() == 8
"""
PROGRAMS = {
    "streams in order": (SIDE_STREAM.format(wait="torch.cuda.current_stream().wait_stream(side)"), None),
    "no wait for a stream": (SIDE_STREAM.format(wait=""), "race"),
    "collectives in order": (TWO_RANKS.format(gpu="rank", order=1, port="{port}"), None),
    "swapped collectives": (TWO_RANKS.format(gpu="rank", order="1 - 2 * rank", port="{port}"), "ranks disagree"),
    "wrong device": (TWO_RANKS.format(gpu=0, order=1, port="{port}"), "wrong device"),
    "host read": ("import ctypes\nx = torch.ones(8, device='cuda')\nctypes.string_at(x.data_ptr(), 4)", "host"),
    "illegal launch": (
        "x = torch.ones(8, device='cuda')\nimport ctypes\nlaunch = ctypes.CDLL('libcuda.so.1')\n"
        "module, function = ctypes.c_void_p(), ctypes.c_void_p()\n"
        "launch.cuModuleLoadData(ctypes.byref(module), b'not ours')\n"
        "launch.cuModuleGetFunction(ctypes.byref(function), module, b'kernel')\n"
        "launch.cuLaunchKernel(function, 1, 70000, 1, 32, 1, 1, 0, None, None, None)",
        "illegal launch",
    ),
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_only_misuse_fails(simulated, name):
    program, violation = PROGRAMS[name]
    with simulated("rtx4090:2", is_misused=violation is not None) as machine:
        result = attempt(sys.executable, "-c", "import torch\n" + program.format(port=free_port()))
    assert (result.returncode == 0) == (violation is None), result.stderr
    assert all(violation in line for line in machine.violations())


def test_the_engine_races_once_its_streams_stop_waiting(lab, simulated):
    recipe, _ = lab.prepare("preset:tiny-llama", {**ON_GPUS, **layout(1, 3), **placed("cpu")})
    with simulated("rtx4090", fault="lost-wait", is_misused=True) as machine:
        trainyard_fails(1, "train", recipe)
    assert "race" in machine.violations()[0]
