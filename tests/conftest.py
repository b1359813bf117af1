"""The slow-test option, and the fixtures that make models, recipes and runs."""

import itertools
import json
import os

import materials
import pytest
import torch
import transformers

pytest.register_assert_rewrite(
    "chat_checks",
    "chat_client",
    "layout_checks",
    "memory_checks",
    "model_checks",
    "nodes",
    "objective_checks",
    "product",
    "reference",
    "resuming",
)

from faults import Faults  # noqa: E402
from hub_server import hub  # noqa: E402, F401 (a fixture)
from nodes import machines  # noqa: E402, F401 (a fixture)
from product import Run, trainyard, write_recipe  # noqa: E402 (assertions are rewritten only if registered first)


def pytest_addoption(parser):
    parser.addoption("--all", action="store_true", help="also run the tests that are marked slow")


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--all"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """In CI a skip is a failure, so that a missing reference cannot look like a pass."""
    report = yield
    if report.skipped and os.environ.get("CI") and not item.get_closest_marker("machine_dependent"):
        report.outcome = "failed"
        report.longrepr = f"A skip is a failure in CI. {report.longrepr[2]}"
    return report


@pytest.fixture(scope="session", autouse=True)
def _private_environment(tmp_path_factory):
    # Tiny tensors gain nothing from threads, which only add contention on a busy machine.
    torch.set_num_threads(1)
    transformers.logging.disable_progress_bar()
    with pytest.MonkeyPatch.context() as patch:
        # Test files run side by side, and an engine's idle threads would spin on the cores that the others need.
        patch.setenv("OMP_WAIT_POLICY", "passive")
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        patch.setenv("TRAINYARD_DATA_CACHE", str(tmp_path_factory.mktemp("data-cache")))
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("config")))
        yield


class Lab:
    """Makes models, recipes and runs. Starting the engine takes seconds, so equal settings share one run."""

    def __init__(self, folder):
        self.folder = folder
        self.runs = {}
        self.detached = []
        self.numbers = itertools.count(1)
        # 21 rows at 5 a step make ten steps in two epochs, and each epoch ends on a step of a single sample.
        self.defaults = {
            "task": "sft",
            "model.dropout": 0.0,
            "data.train": materials.write_rows(folder / "train.jsonl", materials.chats(21, seed=1)),
            "data.validation": materials.write_rows(folder / "validation.jsonl", materials.chats(5, seed=2)),
            "data.max_length": 1024,
            "data.shuffle": False,
            "train.epochs": 2,
            "train.max_steps": 0,
            "train.batch_size": 5,
            "train.precision": "fp32",
            "eval.verdict": False,
            "train.clip_norm": 1.0,
            "optimizer.type": "adamw",
            "optimizer.lr": 0.01,
            "optimizer.betas": [0.8, 0.95],
            # Adam turns a gradient that is only rounding noise into a full step unless eps is well above the noise.
            "optimizer.eps": 1e-5,
            "optimizer.weight_decay": 0.1,
            "schedule.type": "cosine",
            "schedule.warmup_steps": 2,
            "parallel.device": "cpu",
            "parallel.ranks": 1,
            "checkpoint.every_steps": 1,
            "checkpoint.keep": 0,
        }

    def model(self, name):
        if name.startswith("preset:"):
            return name
        if not (self.folder / name).exists():
            materials.write_model(name, self.folder / name)
        return self.folder / name

    def settings(self, model, changes):
        return {**self.defaults, "model.source": self.model(model), **changes}

    def prepare(self, model, changes):
        """Returns a recipe file, and the run that training it will create."""
        run = Run(self.folder / f"run-{next(self.numbers)}", self.settings(model, changes))
        return write_recipe(run.folder.with_suffix(".yaml"), {**run.settings, "output": run.folder}), run

    def check(self, model, changes):
        return json.loads(trainyard("check", self.prepare(model, changes)[0], "--json"))

    def with_min_budget(self, model, changes, extra_bytes=0):
        """Returns `changes` plus the smallest device budget that Trainyard accepts."""
        return {**changes, "parallel.device_budget": self.check(model, changes)["least_device_budget"] + extra_bytes}

    def train_anew(self, model, changes):
        recipe, run = self.prepare(model, changes)
        trainyard("train", recipe)
        return run

    def start(self, model, changes):
        """Starts the run in the background. It is stopped when the test ends."""
        recipe, run = self.prepare(model, changes)
        self.detached.append(run)
        trainyard("train", recipe, "--detach")
        return run

    def train(self, model, changes):
        """The run is shared with other tests, so it must only be read."""
        key = json.dumps(self.settings(model, changes), sort_keys=True, default=str)
        if key not in self.runs:
            self.runs[key] = self.train_anew(model, changes)
        return self.runs[key]


@pytest.fixture(scope="session")
def lab(tmp_path_factory):
    return Lab(tmp_path_factory.mktemp("lab"))


@pytest.fixture(autouse=True)
def _no_run_outlives_its_test(lab):
    yield
    while lab.detached:
        lab.detached.pop().end_processes()


@pytest.fixture
def faults(tmp_path, monkeypatch):
    return Faults.install(tmp_path / "faults", monkeypatch)
