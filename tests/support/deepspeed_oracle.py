"""DeepSpeed's own schedules and loss scaler, loaded without the rest of it (see packaging/requirements-apart.txt)."""

import importlib.util
import logging
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import reference
import torch

RUNTIME = Path(sys.prefix) / "apart" / "deepspeed" / "runtime"


def load(file):
    """Loads one file, with stubs for the only things that it imports from DeepSpeed: a logger and the rank."""
    package = {
        "deepspeed": SimpleNamespace(comm=SimpleNamespace(get_rank=lambda: 0)),
        "deepspeed.utils": SimpleNamespace(logger=logging.getLogger("deepspeed")),
    }
    spec = importlib.util.spec_from_file_location(Path(file).stem, RUNTIME / file)
    module = importlib.util.module_from_spec(spec)
    with mock.patch.dict(sys.modules, package):
        spec.loader.exec_module(module)
    return module


def scheduler(config, optimizer):
    name, params = config["scheduler"]["type"], config["scheduler"]["params"]
    if name == "WarmupLR":
        # The default of DeepSpeed 0.20, which this release lacks.
        params = {"warmup_max_lr": optimizer.param_groups[0]["lr"], **params}
    return getattr(load("lr_schedules.py"), name)(optimizer, **params)


def loss_scaler(fp16):
    return load("fp16/loss_scaler.py").DynamicLossScaler(
        init_scale=2 ** fp16["initial_scale_power"],
        scale_window=fp16["loss_scale_window"],
        delayed_shift=fp16["hysteresis"],
        consecutive_hysteresis=fp16["consecutive_hysteresis"],
    )


def assert_run_agrees(run, model, batches, optimizer, config):
    """Follows DeepSpeed's order: clip, optimizer step, scheduler step."""
    schedule = scheduler(config, optimizer)
    for row, batch in zip(run.metrics(), batches, strict=True):
        optimizer.zero_grad()
        score = reference.score(model, batch)
        score.loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), config.get("gradient_clipping", 1.0) or torch.inf)
        reference.assert_row_agrees(row, score)
        assert row["lr"] == pytest.approx(optimizer.param_groups[0]["lr"], rel=1e-12, abs=0), row
        optimizer.step()
        schedule.step()
