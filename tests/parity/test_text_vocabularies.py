"""Tokenizers that come without tokenizer.json, against the library that defines each, and their exports against
transformers."""

import base64
import json
import shutil
import unicodedata

import pytest
import sentencepiece
import tiktoken
from sentencepiece import sentencepiece_model_pb2
from text_probe import GPT2, hub_tokenizer, running_probe
from tokenizer_materials import (
    LLAMA,
    LLAMA_CONFIG,
    LONG_WORDS,
    PROSE,
    QWEN_WORDS,
    TEXTS,
    WORDS,
    train_qwen,
    train_sentencepiece,
)
from tokenizers import Tokenizer, models
from transformers import AutoTokenizer, Qwen3_5Tokenizer
from transformers.convert_slow_tokenizer import bytes_to_unicode

probe = pytest.fixture(running_probe, name="probe")

CHAT = [{"role": "user", "content": "Grüß dich"}, {"role": "assistant", "content": "今天 is fine"}]


def write_json(path, content):
    path.write_text(json.dumps(content))


def ids_of(probe, text, special=False):
    return probe.ask("encode", text=text, special=special)["ids"]


def assert_export_keeps_the_ids(probe, facts, folder, model_type):
    probe.ask("save", folder=folder)
    write_json(folder / "config.json", {"model_type": model_type})
    reference = AutoTokenizer.from_pretrained(folder)
    assert (facts["size"], facts["begin"], facts["end"]) == (
        len(reference),
        reference.bos_token_id,
        reference.eos_token_id,
    )
    expected = [ids_of(probe, text, special=True) for text in TEXTS]
    for text, ids in zip(TEXTS, expected, strict=True):
        assert reference(text).input_ids == ids, ascii(text)
    assert probe.load(folder) == facts
    assert [ids_of(probe, text, special=True) for text in TEXTS] == expected


SENTENCEPIECES = {
    "llama": LLAMA,
    "own symbols": LLAMA | {"control_symbols": ["[INST]"], "user_defined_symbols": ["<a>", "<a>b", "(word)"]},
    "no prefix": LLAMA | {"add_dummy_prefix": False},
    "bpe by default": {"model_type": "bpe"},
    "unigram by default": {},
    "unigram with bytes": LLAMA | {"model_type": "unigram"},
}


def is_plain(text, options):
    """Sentencepiece alone never finds a control piece in a text. Where it normalizes, the tokenizers library, which
    exports have to agree with, differs from it on a character that has combining marks."""
    joined = any(unicodedata.category(c).startswith("M") or "\u1100" <= c <= "\u11ff" or c in "\r\u200d" for c in text)
    return "s>" not in text and not (joined and "normalization_rule_name" not in options)


@pytest.mark.parametrize("kind", SENTENCEPIECES)
def test_sentencepiece_ids_are_the_librarys(probe, tmp_path, kind):
    library = train_sentencepiece(tmp_path, **SENTENCEPIECES[kind])
    facts = probe.load(tmp_path)
    assert facts["size"] == len(library)
    texts = [text for text in TEXTS + PROSE if is_plain(text, SENTENCEPIECES[kind])]
    assert len(texts) > 100
    # Reordered unigram pieces, such as "\n" and "\n\n", have the same score, so only rounding decides between them.
    in_order = list if SENTENCEPIECES[kind].get("model_type") == "bpe" else sorted
    for text in texts:
        assert in_order(ids_of(probe, text, special=True)) == in_order(library.encode(text, add_bos=True)), ascii(text)
    for text in PROSE:
        assert library.unk_id() in (ids := library.encode(text)) or probe.ask("encode", text=text)[
            "text"
        ] == library.decode(ids)
    assert_export_keeps_the_ids(probe, facts, tmp_path / "saved", "llama")


def test_runs_of_spaces_with_one_score_join_from_the_left(probe, tmp_path):
    """Llama 2 and Mistral have such pieces, at low ids."""
    model = sentencepiece_model_pb2.ModelProto.FromString(
        train_sentencepiece(tmp_path, **LLAMA).serialized_model_proto()
    )
    known = {piece.piece: piece for piece in model.pieces}
    for run in ("▁" * size for size in range(2, 17)):
        (known.get(run) or model.pieces.add(piece=run)).score = -1e9
    (tmp_path / "tokenizer.model").write_bytes(model.SerializeToString())
    library = sentencepiece.SentencePieceProcessor(model_proto=model.SerializeToString())
    probe.load(tmp_path)
    for text in [f"a{' ' * size}{end}" for size in range(70) for end in ["", "the", "\n"]] + LONG_WORDS:
        assert ids_of(probe, text) == library.encode(text), ascii(text[:99])


def listed(content, **options):
    return {"content": content, "lstrip": False, "rstrip": False, "normalized": False, "special": True, **options}


CONFIGS = {
    "today's": {"tokenizer_config.json": LLAMA_CONFIG},
    "legacy": {"tokenizer_config.json": LLAMA_CONFIG | {"legacy": True}},
    "only an end token": {"tokenizer_config.json": LLAMA_CONFIG | {"add_bos_token": False, "add_eos_token": True}},
    "no prefix": {"tokenizer_config.json": LLAMA_CONFIG | {"add_prefix_space": False}},
    "listed tokens": {
        "tokenizer_config.json": LLAMA_CONFIG
        | {
            "eos_token": "<|im_end|>",
            "added_tokens_decoder": {"901": listed("<|im_start|>"), "900": listed("<|im_end|>", rstrip=True)},
        }
    },
    "the older files": {
        "tokenizer_config.json": LLAMA_CONFIG,
        "added_tokens.json": {"<|im_start|>": 901, "[PAD]": 900},
        "special_tokens_map.json": {"pad_token": "[PAD]"},
    },
}


@pytest.mark.parametrize("case", CONFIGS)
def test_a_sentencepiece_folder_is_read_as_transformers_reads_it(probe, tmp_path, case):
    assert len(train_sentencepiece(tmp_path, **LLAMA)) == 900
    for name, content in CONFIGS[case].items():
        write_json(tmp_path / name, content)
    reference = AutoTokenizer.from_pretrained(tmp_path)
    facts = probe.load(tmp_path)
    assert (facts["size"], facts["end"]) == (len(reference), reference.eos_token_id)
    # Before a space, transformers' LlamaTokenizer omits the prefix space that legacy sentencepiece adds.
    spaceless = ["<s>".join(WORDS[i : i + 3]).strip("▁") for i in range(len(WORDS))]
    for text in spaceless + (PROSE if case == "legacy" else TEXTS):
        assert ids_of(probe, text, special=True) == reference(text).input_ids, ascii(text)
    assert_export_keeps_the_ids(probe, facts, tmp_path / "saved", "mistral")


def test_loss_mask_with_sentencepiece_covers_the_reply(probe, tmp_path):
    library = train_sentencepiece(tmp_path, **LLAMA)
    probe.load(tmp_path, "llama2")
    question, reply = (
        library.encode("[INST] Grüß dich [/INST]", add_bos=True),
        library.encode("今天 is fine ", add_eos=True),
    )
    # The space before a character that is spelled in bytes is a token of its own. The prompt ends before it.
    assert library.id_to_piece(reply[0]) == "▁"
    expected = {"ids": question + reply, "labels": [-100] * len(question) + reply}
    assert probe.ask("chat", messages=CHAT) == expected


@pytest.mark.parametrize(
    ("options", "named"),
    [({"model_type": "char"}, "word or char"), ({"treat_whitespace_as_suffix": True}, "treat_whitespace_as_suffix")],
)
def test_other_sentencepiece_models_are_rejected_by_name(probe, tmp_path, options, named):
    train_sentencepiece(tmp_path, **options)
    assert named in probe.ask("load", folder=tmp_path, template="auto")["error"]


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_first_generation_qwen_has_tiktokens_ids(probe, tmp_path, newline):
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    ranks = {bytes(map(byte_of.get, token)): rank for token, rank in train_qwen().get_vocab().items()}
    ranks[b" unreachable"] = len(ranks)
    lines = [f"{base64.b64encode(token).decode()} {rank}{newline}" for token, rank in ranks.items()]
    (tmp_path / "qwen.tiktoken").write_bytes("".join(lines).encode())
    config = {"tokenizer_class": "QWenTokenizer", "auto_map": {"AutoTokenizer": ["tokenization.Tokenizer", None]}}
    write_json(tmp_path / "tokenizer_config.json", config)
    names = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", *(f"<|extra_{i}|>" for i in range(205))]
    special = {name: len(ranks) + i for i, name in enumerate(names)}
    library = tiktoken.Encoding("qwen", pat_str=QWEN_WORDS, mergeable_ranks=ranks, special_tokens=special)

    def expected(text):
        return library.encode(unicodedata.normalize("NFC", text), allowed_special="all")

    facts = probe.load(tmp_path)
    assert (facts["size"], facts["stops"]) == (library.n_vocab, [special["<|endoftext|>"], special["<|im_end|>"]])
    for text in [*TEXTS, *PROSE, *LONG_WORDS, "an unreachable<|extra_0|><|extra_204|><|extra_205|>"]:
        ids = expected(text)
        assert probe.ask("encode", text=text, special=True) == {"ids": ids, "text": library.decode(ids)}, ascii(text)

    prompt = expected(
        "<|im_start|>system\nYou are a helpful assistant.<|im_end|>\n"
        "<|im_start|>user\nGrüß dich<|im_end|>\n<|im_start|>assistant\n"
    )
    reply = expected("今天 is fine<|im_end|>")
    assert probe.ask("chat", messages=CHAT) == {
        "ids": prompt + reply + expected("\n"),
        "labels": [-100] * len(prompt) + reply + [-100],
    }
    for model_type in ["llama", "qwen2"]:
        assert_export_keeps_the_ids(probe, facts, tmp_path / model_type, model_type)


@pytest.mark.parametrize(
    "config",
    [
        {"tokenizer_class": "Qwen2Tokenizer", "additional_special_tokens": ["<|im_start|>", "<|im_end|>"]},
        {"tokenizer_class": "GPT2Tokenizer", "add_prefix_space": True, "add_bos_token": True},
    ],
    ids=["qwen2", "gpt2"],
)
def test_a_vocabulary_with_merges_is_read_as_transformers_reads_it(probe, tmp_path, config):
    train_qwen().model.save(str(tmp_path))
    write_json(tmp_path / "tokenizer_config.json", config)
    reference = AutoTokenizer.from_pretrained(tmp_path)
    facts = probe.load(tmp_path)
    for text in TEXTS:
        assert ids_of(probe, text, special=True) == reference(text).input_ids, ascii(text)
    assert_export_keeps_the_ids(probe, facts, tmp_path / "saved", "llama")


def test_qwen3_5s_vocabulary_gets_its_own_splitter_though_the_config_names_qwen2s(probe, tmp_path):
    vocab, merges = models.BPE.read_file(*train_qwen().model.save(str(tmp_path)))
    write_json(tmp_path / "tokenizer_config.json", {"tokenizer_class": "Qwen2Tokenizer"})
    write_json(tmp_path / "config.json", {"model_type": "qwen3_5"})
    probe.load(tmp_path)
    probe.ask("save", folder=tmp_path / "saved")
    saved, reference = Tokenizer.from_file(str(tmp_path / "saved/tokenizer.json")), Qwen3_5Tokenizer(vocab, merges)
    for text in TEXTS:
        assert ids_of(probe, text, special=True) == reference(text).input_ids, ascii(text)
        words = reference.backend_tokenizer.pre_tokenizer.pre_tokenize_str(text)
        assert saved.pre_tokenizer.pre_tokenize_str(text) == words, ascii(text)


def test_gpt2_without_its_tokenizer_json(probe, tmp_path):
    folder = hub_tokenizer(GPT2)
    library = Tokenizer.from_file(str(folder / "tokenizer.json"))
    library.model.save(str(tmp_path))
    shutil.copy(folder / "config.json", tmp_path)
    assert probe.load(tmp_path)["end"] == 50256
    for text in TEXTS:
        assert ids_of(probe, text, special=True) == library.encode(text).ids, ascii(text)
