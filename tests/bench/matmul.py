"""The best matmul throughput that PyTorch's libraries reach on this CPU."""

import statistics
import time

import torch

SHAPES = [(1024, 576, 3072), (1024, 1536, 576), (2048, 2048, 2048)]
SECONDS = 0.5


def flops_per_second(multiply, flops):
    """Returns the median over half a second, since a single call may catch a moment of higher clock speed."""
    multiply()
    seconds = []
    while sum(seconds) < SECONDS:
        start = time.perf_counter()
        multiply()
        seconds.append(time.perf_counter() - start)
    return flops / statistics.median(seconds)


def best_flops_per_second(precision):
    """Returns each library's FLOP/s at its best shape, with the operands already in the cache."""
    dtype = torch.bfloat16 if precision == "bf16" else torch.float32
    best = {}
    for rows, depth, columns in SHAPES:
        x, weight = torch.randn(rows, depth, dtype=dtype), torch.randn(columns, depth, dtype=dtype)
        packed = torch.ops.mkldnn._reorder_linear_weight(weight, rows)
        calls = {
            "torch.mm": lambda x=x, weight=weight: torch.mm(x, weight.T),
            "oneDNN with packed weights": lambda x=x, packed=packed: torch.ops.mkldnn._linear_pointwise(
                x, packed, None, "none", [], ""
            ),
        }
        for name, call in calls.items():
            best[name] = max(best.get(name, 0), flops_per_second(call, 2 * rows * depth * columns))
    return best
