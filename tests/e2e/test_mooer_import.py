"""Checks `trainyard import` on MooER's configs."""

import json
from pathlib import Path

import pytest
import yaml
from product import trainyard_fails

MOOER_CONFIG = (Path(__file__).parents[1] / "fuzz/seeds/speech_lists/mooer-config").read_text()


def mooer_config(folder, old="", new=""):
    assert old in MOOER_CONFIG
    deepspeed = {
        "train_micro_batch_size_per_gpu": 16,
        "gradient_accumulation_steps": 2,
        "optimizer": {"type": "Adam", "params": {"lr": 1e-4}},
        "zero_optimization": {"stage": 2},
    }
    (folder / "ds.json").write_text(json.dumps(deepspeed))
    (folder / "am.mvn").touch()
    (folder / "config.py").write_text(MOOER_CONFIG.replace(old, new, 1))
    return folder / "config.py"


def test_import_gives_the_recipe_of_a_mooer_config(tmp_path):
    config = mooer_config(tmp_path, "import os", f"open('{tmp_path}/ran', 'w')")
    result = trainyard_fails(0, "import", config, "parallel.ranks=3", "train.seed=7")
    recipe = yaml.safe_load(result.stdout)
    assert recipe["task"] == "speech"
    assert recipe["model"] == {
        "source": "Qwen/Qwen2-7B-Instruct",
        "template": "chatml",
        "lora": {"rank": 8, "alpha": 16, "dropout": 0.1, "targets": ["q_proj", "v_proj"]},
        "encoder": "/models/encoder #1.pth",
        "audio": {"prompt": "ast", "freeze": [], "stack": 4, "cmvn": str(tmp_path / "am.mvn")},
    }
    assert recipe["data"] == {
        "train": ["/data/data.list"],
        "min_seconds": 0.2,
        "max_seconds": 15,
        "shuffle_window": 20000,
    }
    assert recipe["train"].items() >= {"epochs": 2, "batch_size": 4 * 2 * 3, "micro_batch_size": 4, "seed": 7}.items()
    assert (recipe["optimizer"]["lr"], recipe["parallel"]["zero"], recipe["checkpoint"]["every_steps"]) == (
        1e-4,
        2,
        500,
    )
    for part in ("ModelConfig have no effect here: llm_dim, prompt_key.", "here: gamma.", "here: fix_length_audio."):
        assert part in result.stderr
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("old", "new", "problem"),
    [
        ("'paraformer'", "'hubert'", 'config.py:8: ModelConfig.encoder_name is "hubert"'),
        ("'paraformer'", "'w2v_bert2.0'", "w2v-BERT"),
        ('"lora"', '"prefix"', 'PeftConfig.peft_method is "prefix"'),
        ("int = 8", "int = 2 * 4", "PeftConfig.r is not a plain literal"),
        ("int = 8", "int = '8'", "Expected a value like 64"),
        ("'/data/data.list'", "f'{ROOT}/data.list'", "train_data_path is not a plain literal"),
        ("self.gamma", "if os.sep: self.num_epochs = 3\n        self.gamma", "num_epochs is not a plain literal"),
        ("self.gamma", "if os.sep:\n            self.num_epochs = 3\n        self.gamma", "not a plain literal"),
        ("self.gamma", "self.num_epochs += 1; self.gamma", "num_epochs is not a plain literal"),
        ("= train_config.num_epochs", "= 5", "This statement may change a field"),
        ("'ast'", "'ast", "never closed"),
        ("ds.json", "absent.json", "Add deepspeed=FILE"),
    ],
)
def test_import_rejects_what_it_cannot_reproduce(tmp_path, old, new, problem):
    result = trainyard_fails(2, "import", mooer_config(tmp_path, old, new))
    assert problem in result.stderr
    assert result.stdout == ""
