"""Runs the main workflow from the window on two simulated RTX 4090s, driven by tests/ui/gpu_window.cpp."""

import json
import os
import random
import subprocess
from itertools import islice
from pathlib import Path

import pytest
import reference
from peft import PeftModel
from product import PROGRAMS, Run, trainyard, write_recipe


def questions(count):
    """The first rows of the file that $TRAINYARD_GSM8K names, or else model-written rows in the same format."""
    if path := os.environ.get("TRAINYARD_GSM8K"):
        with Path(path).open() as file:
            return "".join(islice(file, count))
    generator, rows = random.Random(0), []
    for _ in range(count):
        trains, wagons = generator.randrange(2, 20), generator.randrange(2, 40)
        question = f"A yard has {trains} trains of {wagons} wagons. How many wagons are there?"
        answer = f"There are {trains} * {wagons} = {trains * wagons} wagons.\n#### {trains * wagons}"
        rows.append(json.dumps({"question": question, "answer": answer}) + "\n")
    return "".join(rows)


@pytest.mark.timeout(2400)
@pytest.mark.parametrize(
    "model", ["llama-biased", pytest.param("HuggingFaceTB/SmolLM2-135M-Instruct", marks=pytest.mark.slow)]
)
def test_a_run_from_the_window_has_the_cpus_losses(lab, simulated, tmp_path, record_property, model):
    source = reference.require_download(model) if "/" in model else lab.model(model)
    (tmp_path / "rows.jsonl").write_text(questions(64))
    settings = {"output": "run", "model.source": source, "model.lora.rank": 8, "data.train": "rows.jsonl"}
    settings |= {"train.epochs": 1000, "train.batch_size": 4, "schedule.type": "constant", "schedule.warmup_steps": 0}
    recipe = write_recipe(tmp_path / "recipe.yaml", settings)
    with simulated("rtx4090:2") as machine:
        variables = {**os.environ, "TRAINYARD_UI_RECIPE": str(recipe), "QTEST_FUNCTION_TIMEOUT": "2000000"}
        subprocess.run(PROGRAMS.parent / "tests/bin/gpu_window", env=variables, check=True, timeout=2000)

    run, plain = Run(tmp_path / "run", settings), Run(tmp_path / "plain", settings)
    losses = [row["loss"] for row in run.metrics()]
    trainyard("train", recipe, f"output={plain.folder}", "parallel.device=cpu", f"train.max_steps={len(losses)}")
    expected = [row["loss"] for row in plain.metrics()]
    record_property("losses", [losses, expected])
    assert len(losses) >= 3 and losses == pytest.approx(expected, rel=2**-7)
    assert "precision: bf16" in (run.folder / "recipe.yaml").read_text()
    assert [report["gpus"] for report in machine.reports() if report["steps"]].count([1]) == 2
    PeftModel.from_pretrained(reference.load_model(source), tmp_path / "adapter")
