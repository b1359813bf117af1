"""Every weight file format that PyTorch and transformers write loads as the same model."""

import json
import random
import shutil

import pytest
import reference
import torch
from model_checks import TWO_STEPS
from product import trainyard, trainyard_fails
from safetensors.torch import load_file, save_file
from settings import layout

MODEL = "llama-tied"


def without_weights(lab, folder):
    shutil.copytree(lab.model(MODEL), folder, ignore=shutil.ignore_patterns("*.safetensors"))
    return folder


def state_of(lab):
    """An OrderedDict with attributes, in which the head and the embedding share their storage."""
    return reference.load_model(lab.model(MODEL)).state_dict()


def scattered(state, seed):
    """The same values as views of one storage, each with its own offset, strides and axis order."""
    generator = random.Random(seed)
    storage, first, views = torch.randn(10 * sum(tensor.numel() for tensor in state.values())), 0, {}
    for name, tensor in state.items():
        strides, reach = [0] * tensor.ndim, generator.choice([1, 1, 2])
        for axis in generator.sample(range(tensor.ndim), tensor.ndim):
            strides[axis] = reach
            reach = reach * tensor.shape[axis] + generator.choice([0, 0, 3])
        views[name] = storage.as_strided(tensor.shape, strides, first).copy_(tensor)
        first += reach + generator.randrange(5)
    return views


def save_in_shards(state, folder, index, name_of, save):
    shards = {name: name_of(number % 3) for number, name in enumerate(state)}
    for shard in set(shards.values()):
        save({name: state[name].clone() for name in state if shards[name] == shard}, folder / shard)
    (folder / f"{index}.index.json").write_text(json.dumps({"metadata": {}, "weight_map": shards}))


def logits_of(folder, file):
    options = ["--raw", "--device", "cpu", "--max-new-tokens", 1, "--logits", file]
    trainyard("generate", folder, "the slow train leaves at dawn", *options)
    return load_file(file)["logits"]


@pytest.fixture(scope="module")
def expected(lab, tmp_path_factory):
    return logits_of(lab.model(MODEL), tmp_path_factory.mktemp("logits") / "logits.safetensors")


BIN = "pytorch_model.bin"
SAVERS = {
    "zip": lambda state, folder: torch.save(state, folder / BIN),
    "old-format": lambda state, folder: torch.save(
        scattered(state, seed=1), folder / BIN, _use_new_zipfile_serialization=False
    ),
    "parameters": lambda state, folder: torch.save(
        {name: torch.nn.Parameter(view) for name, view in scattered(state, seed=2).items()},
        folder / BIN,
        pickle_protocol=5,
    ),
    "bin-shards": lambda state, folder: save_in_shards(state, folder, BIN, "part-{}.bin".format, torch.save),
    "safetensors-shards": lambda state, folder: save_in_shards(
        state, folder, "model.safetensors", "part-{}.safetensors".format, save_file
    ),
}


@pytest.mark.parametrize("case", SAVERS)
def test_every_way_of_saving_gives_the_same_logits(lab, expected, case, tmp_path):
    folder = without_weights(lab, tmp_path / "model")
    SAVERS[case](state_of(lab), folder)
    assert torch.equal(logits_of(folder, tmp_path / "logits.safetensors"), expected)


def test_ranks_read_their_own_parts_of_16_bit_views(lab, tmp_path):
    folder = without_weights(lab, tmp_path / "model")
    state = {name: tensor.bfloat16() for name, tensor in state_of(lab).items()}
    torch.save({name: tensor.t().contiguous().t() for name, tensor in state.items()}, folder / BIN)
    # This learning rate leaves every weight bit-identical.
    changes = {
        **TWO_STEPS,
        **layout(2, zero=3),
        "train.max_steps": 1,
        "schedule.warmup_steps": 0,
        "optimizer.lr": 1e-30,
    }
    loaded = lab.train(MODEL, {**changes, "model.source": folder}).tensors(1)

    assert loaded.keys() == state.keys() - {"lm_head.weight"}
    assert all(torch.equal(tensor, state[name].float().flatten()) for name, tensor in loaded.items())


class MakesAFile:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_nothing_in_a_file_is_run(lab, tmp_path):
    folder = without_weights(lab, tmp_path / "model")
    torch.save({**state_of(lab), "extra": MakesAFile(tmp_path / "made")}, folder / BIN)
    recipe, _ = lab.prepare(MODEL, {"model.source": folder})

    assert "would call io.open" in trainyard_fails(2, "train", recipe).stderr
    assert not (tmp_path / "made").exists()
    torch.load(folder / BIN, weights_only=False)["extra"].close()
    assert (tmp_path / "made").exists(), "the file was harmless all along"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda state: {"state_dict": state, "epoch": 3}, "not a dictionary of tensors"),
        (lambda state: {name: tensor.double() for name, tensor in state.items()}, "is F64"),
        (lambda state: {**state, "model.layers.0.self_attn.q_proj.bias": torch.ones(56)}, "gives that module no bias"),
    ],
    ids=["nested", "fp64", "stray-bias"],
)
def test_other_contents_are_rejected(lab, change, message, tmp_path):
    folder = without_weights(lab, tmp_path / "model")
    torch.save(change(state_of(lab)), folder / BIN)
    assert message in trainyard_fails(2, "check", lab.prepare(MODEL, {"model.source": folder})[0]).stderr
