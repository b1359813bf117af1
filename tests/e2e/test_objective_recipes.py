"""The shipped recipes of the objectives improve the real model that they name, on their held-out rows."""

import json

import product
import pytest
from product import PROGRAMS, trainyard

SECONDS = 1800
pytestmark = [pytest.mark.slow, pytest.mark.timeout(SECONDS + 60)]


@pytest.fixture
def scores_of(tmp_path, monkeypatch):
    monkeypatch.setattr(product, "TIMEOUT_SECONDS", SECONDS)

    def train(name):
        trainyard("train", PROGRAMS / f"configs/{name}.yaml", f"output={tmp_path / 'run'}")
        return json.loads(trainyard("verdict", tmp_path / "run", "--json"))["scores"]

    return train


@pytest.mark.parametrize("name", ["dpo", "kto"])
def test_the_rewards_follow_the_preferences(scores_of, name):
    accuracy = scores_of(name)["reward_accuracy"]
    assert accuracy["difference"]["low"] > 0
    assert name == "kto" or accuracy["value"] >= 0.8


@pytest.mark.parametrize("name", ["orpo", "simpo"])
def test_the_margin_grows(scores_of, name):
    assert scores_of(name)["reward_margin"]["difference"]["low"] > 0


def test_grpo_solves_more_problems(scores_of):
    gain = scores_of("grpo")["number"]["difference"]
    assert gain["value"] >= 0.2
    assert gain["low"] > 0


def test_the_student_nears_its_teacher(scores_of):
    kl = scores_of("distill")["teacher_kl"]
    assert kl["value"] <= 0.75 * kl["baseline"]
