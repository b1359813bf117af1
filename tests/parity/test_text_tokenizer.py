"""Token ids and decoded text against the tokenizers library, and tokenizer folders against transformers."""

import json
import subprocess
import sys
from pathlib import Path

import pytest
from text_probe import GPT2, SMOLLM2, hub_tokenizer, running_probe
from tokenizer_materials import LLAMA3_WORDS, LONG_WORDS, SAMPLES, TEXTS
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, processors, trainers
from tokenizers import pre_tokenizers as pre
from transformers import AutoTokenizer

probe = pytest.fixture(running_probe, name="probe")


BYTES = pre.ByteLevel(add_prefix_space=False, use_regex=False)
SPELLED_SPACES = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
FALLBACK_DECODER = decoders.Sequence(
    [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
)


def byte_level(*steps, **options):
    return {"pre_tokenizer": pre.Sequence(list(steps)), "decoder": decoders.ByteLevel(), "bytes": True, **options}


def fallback(**options):
    model = {"byte_fallback": True, "fuse_unk": True, "unk_token": "<unk>"}
    return {"model": model, "decoder": FALLBACK_DECODER, **options}


STYLES = {
    "llama3": byte_level(pre.Split(Regex(LLAMA3_WORDS), "isolated"), BYTES, model={"ignore_merges": True}),
    "qwen": byte_level(
        pre.Split(Regex(LLAMA3_WORDS.replace("{1,3}", "")), "isolated"), BYTES, normalizer=normalizers.NFC()
    ),
    "prefix-space": byte_level(pre.Punctuation("contiguous"), pre.Digits(), pre.ByteLevel(add_prefix_space=True)),
    "llama2": fallback(normalizer=SPELLED_SPACES, string_merges=True),
    "mistral": fallback(pre_tokenizer=pre.Metaspace(prepend_scheme="first", split=False)),
    "metaspace": {
        "model": {"unk_token": "<unk>"},
        "normalizer": normalizers.Sequence([normalizers.NFKC(), normalizers.Replace(Regex(" {2,}"), " ")]),
        "pre_tokenizer": pre.Metaspace(),
        "decoder": decoders.Metaspace(),
    },
    "uncased": {
        "model": {"unk_token": "<unk>", "fuse_unk": True},
        "normalizer": normalizers.Sequence(
            [normalizers.NFKD(), normalizers.StripAccents(), normalizers.Lowercase(), normalizers.Strip()]
        ),
        "pre_tokenizer": pre.Whitespace(),
    },
    "no-unknown": {"normalizer": normalizers.NFD(), "pre_tokenizer": pre.WhitespaceSplit()},
} | {
    f"{behavior}-{invert}": byte_level(pre.Split(Regex(r"[ e.]"), behavior, invert), BYTES)
    for behavior in ["removed", "merged_with_previous", "merged_with_next", "contiguous"]
    for invert in [False, True]
}


def train(folder, style):
    tokenizer = Tokenizer(models.BPE(**style.get("model", {})))
    for part in ["normalizer", "pre_tokenizer", "decoder"]:
        if part in style:
            setattr(tokenizer, part, style[part])
    trainer = trainers.BpeTrainer(
        vocab_size=900,
        special_tokens=["<unk>", "<s>", "</s>"],
        initial_alphabet=pre.ByteLevel.alphabet() if style.get("bytes") else [],
        show_progress=False,
    )
    tokenizer.train_from_iterator([*SAMPLES, "a" * 16, " " * 16], trainer)

    description = json.loads(tokenizer.to_str())
    model = description["model"]
    if model["byte_fallback"]:
        model["vocab"] |= {f"<0x{byte:02X}>": len(model["vocab"]) + byte for byte in range(256)}
    if model["ignore_merges"]:
        del model["merges"][::7]  # Leaves words that only the whole-word lookup can reach.
    tokenizer = Tokenizer.from_str(json.dumps(description))
    tokenizer.add_tokens(
        [
            AddedToken("<left>", lstrip=True, normalized=False),
            AddedToken("<right>", rstrip=True, normalized=False),
            AddedToken("<both>", lstrip=True, rstrip=True, normalized=True),
            AddedToken("word", single_word=True, normalized=False),
            AddedToken("MiXed", normalized=True),
            AddedToken("<a>", normalized=False),
            AddedToken("<a>b", normalized=False),
        ]
    )
    wrap = processors.TemplateProcessing(single="<s> $A </s>", special_tokens=[("<s>", 1), ("</s>", 2)])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), wrap]) if style.get("bytes") else wrap

    description = json.loads(tokenizer.to_str())
    if style.get("string_merges"):
        description["model"]["merges"] = [" ".join(pair) for pair in description["model"]["merges"]]
    (folder / "tokenizer.json").write_text(json.dumps(description))
    (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "</s>"}))


def assert_same_as_library(probe, folder, texts):
    reference = Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert probe.load(folder)["size"] == max(reference.get_vocab().values()) + 1
    for index, text in enumerate(texts):
        special = index % 2 == 0
        ids = reference.encode(text, add_special_tokens=special).ids
        expected = {"ids": ids, "text": reference.decode(ids, skip_special_tokens=False)}
        assert probe.ask("encode", text=text, special=special) == expected, ascii(text[:200])


@pytest.mark.parametrize("name", [SMOLLM2, GPT2])
def test_published_tokenizers(probe, name):
    assert_same_as_library(probe, hub_tokenizer(name), TEXTS + LONG_WORDS)


@pytest.mark.parametrize("style", STYLES)
def test_each_style_of_tokenizer(probe, tmp_path, style):
    train(tmp_path, STYLES[style])
    assert_same_as_library(probe, tmp_path, TEXTS + (LONG_WORDS if style in ["llama2", "llama3"] else []))


SAVE_ANEW = """
import json, sys
sys.path.insert(0, sys.argv[1])
from tokenizers import Tokenizer
tokenizer = Tokenizer.from_file(sys.argv[2])
tokenizer.save(sys.argv[2])
compiled = tokenizer.compile()
encoded = [compiled.encode(text).ids for text in json.load(sys.stdin)]
print(json.dumps([{"ids": ids, "text": compiled.decode(ids, skip_special_tokens=False)} for ids in encoded]))
"""
# tokenizers 1.0 accepts a prefix space only if there is no other pre-tokenizer.
VERSION_2 = {name: STYLES[name] for name in ["llama3", "qwen", "llama2", "mistral", "metaspace", "uncased"]} | {
    "gpt2": byte_level(pre.ByteLevel(add_prefix_space=False)),
    "prefix-space": byte_level(pre.ByteLevel(add_prefix_space=True)),
    "smollm2": byte_level(pre.Digits(individual_digits=True), pre.ByteLevel(add_prefix_space=False)),
    "t5": STYLES["metaspace"] | {"pre_tokenizer": pre.Sequence([pre.WhitespaceSplit(), pre.Metaspace()])},
}


def write_version_2(folder, name, **changes):
    """Saves the style with tokenizers 1.0 (see packaging/requirements-apart.txt), and returns its encoding of TEXTS."""
    train(folder, VERSION_2[name])
    file = folder / "tokenizer.json"
    command = [sys.executable, "-c", SAVE_ANEW, Path(sys.prefix) / "apart", file]
    answers = subprocess.check_output(command, input=json.dumps(TEXTS), text=True)
    description = json.loads(file.read_text())
    assert description["version"] == "2.0"
    file.write_text(json.dumps(description | changes))
    return json.loads(answers)


@pytest.mark.parametrize("name", VERSION_2)
def test_version_2_gives_its_librarys_ids_and_is_saved_for_any_release(probe, tmp_path, name):
    answers = write_version_2(tmp_path, name)
    probe.load(tmp_path)
    probe.ask("save", folder=tmp_path / "saved")
    saved = Tokenizer.from_file(str(tmp_path / "saved/tokenizer.json"))
    for text, expected in zip(TEXTS, answers, strict=True):
        assert probe.ask("encode", text=text, special=True) == expected, ascii(text)
        assert saved.encode(text).ids == expected["ids"], ascii(text)


LINE_ENDS = {"type": "Split", "pattern": {"Regex": {"pattern": r"\s+$", "syntax": "fancy_regex"}}}


@pytest.mark.parametrize(
    ("changes", "named"),
    [
        ({"version": "3.0"}, 'version "3.0"'),
        ({"version": 2}, "version 2,"),
        ({"piece_normalizer": {"type": "Other"}}, "piece normalizer 'Other'"),
        ({"pre_tokenizer": LINE_ENDS}, "fancy_regex expression"),
        ({"new_stage": {}}, "'new_stage'"),
    ],
)
def test_an_unknown_version_or_part_is_rejected_by_name(probe, tmp_path, changes, named):
    write_version_2(tmp_path, "gpt2", **changes)
    assert named in probe.ask("load", folder=tmp_path, template="auto")["error"]


GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast"}
NEW_TOKEN = {"content": "<ab>", "lstrip": True, "rstrip": False, "normalized": False, "single_word": False}
FOLDERS = {
    "tokens as objects": {
        "tokenizer_config.json": GENERIC | {"bos_token": "<s>", "eos_token": NEW_TOKEN | {"__type": "AddedToken"}}
    },
    "the older file wins over a config that lists no tokens": {
        "tokenizer_config.json": GENERIC | {"eos_token": "</s>"},
        "special_tokens_map.json": {"eos_token": NEW_TOKEN, "bos_token": "<s>"},
    },
    "a config that lists its tokens wins": {
        "tokenizer_config.json": GENERIC
        | {"eos_token": "</s>", "added_tokens_decoder": {"2": NEW_TOKEN | {"content": "</s>", "rstrip": True}}},
        "special_tokens_map.json": {"eos_token": "<s>"},
    },
    "tokens that only the config has": {
        "tokenizer_config.json": GENERIC
        | {"pad_token": "<ab>", "eos_token": "<|im_end|>", "additional_special_tokens": ["<|im_start|>"]}
    },
    "tokenizer.json decides what is added to a text": {
        "tokenizer_config.json": GENERIC | {"eos_token": "</s>", "add_bos_token": False, "add_eos_token": False}
    },
    "the class implies the tokens": {"tokenizer_config.json": {"tokenizer_class": "LlamaTokenizer"}},
}


def assert_same_as_transformers(probe, facts, folder):
    reference = AutoTokenizer.from_pretrained(folder)
    assert facts["size"] == len(reference)
    assert (facts["begin"], facts["end"]) == (reference.bos_token_id, reference.eos_token_id)
    for text in SAMPLES:
        assert probe.ask("encode", text=text, special=True)["ids"] == reference(text).input_ids, ascii(text)


@pytest.mark.parametrize("case", FOLDERS)
def test_config_files_are_read_and_saved_as_transformers_reads_them(probe, tmp_path, case):
    train(tmp_path, STYLES["mistral"])
    for name, content in FOLDERS[case].items():
        (tmp_path / name).write_text(json.dumps(content))
    facts = probe.load(tmp_path)
    assert_same_as_transformers(probe, facts, tmp_path)

    probe.ask("save", folder=tmp_path / "saved")
    assert_same_as_transformers(probe, facts, tmp_path / "saved")


def test_gpt2s_folder_names_no_tokens_and_needs_none(probe):
    folder = hub_tokenizer(GPT2)
    assert_same_as_transformers(probe, probe.load(folder), folder)


@pytest.mark.parametrize("model_type", ["llama", "gpt2"])
@pytest.mark.parametrize("name", [None, SMOLLM2, GPT2])
def test_transformers_loads_a_saved_tokenizer_beside_either_model(probe, tmp_path, name, model_type):
    facts = probe.load(name and hub_tokenizer(name))
    probe.ask("save", folder=tmp_path)
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    assert_same_as_transformers(probe, facts, tmp_path)
