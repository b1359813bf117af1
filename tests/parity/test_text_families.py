"""The current families' tokenizers, with their real templates: ids, loss masks and stop tokens."""

import json

import pytest
from chat_checks import CHATS, assert_same_prompts, chat
from generated_chats import TOOLS
from real_templates import SPECIAL, TOKENS, make_tokenizer, template_of
from text_probe import hub_tokenizer, running_probe, supervised_spans
from tokenizer_materials import SAMPLES, TEXTS
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers
from transformers import AutoTokenizer, GemmaTokenizer, PreTrainedTokenizerFast, Qwen3_5Tokenizer

probe = pytest.fixture(running_probe, name="probe")

# Without reasoning, which tests/parity/test_real_templates.py covers, and system messages, which Gemma 2 rejects.
PLAIN_CHATS = [each for each in CHATS if "<think>" not in str(each) and each[0]["role"] == "user"]
CONTRACTION = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
UPPER, LOWER = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]", r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]"
O200K_WORDS = (
    rf"[^\r\n\p{{L}}\p{{N}}]?{UPPER}*{LOWER}+{CONTRACTION}|[^\r\n\p{{L}}\p{{N}}]?{UPPER}+{LOWER}*{CONTRACTION}"
    r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def trained(tokenizer, has_bytes):
    """Gives the pipeline a vocabulary: byte-level, or with a token for each byte to fall back on."""
    alphabet = pre_tokenizers.ByteLevel.alphabet() if has_bytes else []
    trainer = trainers.BpeTrainer(vocab_size=900, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(SAMPLES, trainer)
    model = json.loads(tokenizer.to_str())["model"]
    extra = [] if has_bytes else ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256))]
    vocab = {token: index for index, token in enumerate(dict.fromkeys([*model["vocab"], *extra]))}
    return {"vocab": vocab, "merges": [tuple(pair) for pair in model["merges"]]}


def gemma():
    tokenizer = GemmaTokenizer(**trained(GemmaTokenizer().backend_tokenizer, False), add_bos_token=True)
    # Gemma's files list runs of white space, and HTML tags, as added tokens.
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ["\n", "\n\n", "▁▁", "\t", "<b>"]])
    return tokenizer


def qwen3_5():
    tokenizer = Qwen3_5Tokenizer(**trained(Qwen3_5Tokenizer().backend_tokenizer, True))
    tokenizer.add_tokens(["<think>", "</think>"])
    return tokenizer


def o200k():
    tokenizer = Tokenizer(models.BPE())
    steps = [pre_tokenizers.Split(Regex(O200K_WORDS), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]
    tokenizer.pre_tokenizer, tokenizer.decoder = pre_tokenizers.Sequence(steps), decoders.ByteLevel()
    tokenizer.model = models.BPE(**trained(tokenizer, True), ignore_merges=True)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer)


def phi3():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    tokenizer.model = models.BPE(**trained(tokenizer, False), byte_fallback=True, fuse_unk=True, unk_token="<unk>")
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer)


# The model type of each case, its pipeline, its template and its EOS token.
CASES = {
    "gemma2": (gemma, "gemma", "<eos>"),
    "gemma3": (gemma, "gemma3", "<eos>"),
    "gemma4": (gemma, "gemma4_v10", "<eos>"),
    "qwen3_5": (qwen3_5, "qwen3_5_think", "<|im_end|>"),
    "gpt_oss": (o200k, "gptoss", "<|return|>"),
    "phi3": (phi3, "phi3_5", "<|endoftext|>"),
    "phi3/phi4-mini": (o200k, "phi4_mini", "<|endoftext|>"),
}


def write_folder(case, folder):
    pipeline, name, eos = CASES[case]
    tokenizer = pipeline()
    tokenizer.chat_template = template_of(name)
    # Phi's tokens swallow the white space after them.
    special = [
        AddedToken(text, special=True, normalized=False, rstrip=case.startswith("phi3"))
        for text in sorted({TOKENS[name].end_of_turn, *SPECIAL.findall(tokenizer.chat_template)})
    ]
    tokenizer.add_special_tokens({"bos_token": TOKENS[name].bos, "eos_token": eos, "extra_special_tokens": special})
    tokenizer.save_pretrained(folder)
    (folder / "config.json").write_text(json.dumps({"model_type": case.split("/")[0]}))


def assert_same_as_transformers(probe, folder, reference, stops):
    """`stops` ends with the token that ends a reply."""
    stops = reference.convert_tokens_to_ids(stops)
    assert probe.load(folder)["stops"] == stops
    for text in TEXTS:
        ids = reference(text).input_ids
        expected = {"ids": ids, "text": reference.backend_tokenizer.decode(ids, skip_special_tokens=False)}
        assert probe.ask("encode", text=text, special=True) == expected, ascii(text[:200])
    for messages in PLAIN_CHATS:
        assert {ids[-1] for ids in assert_same_prompts(probe, reference, messages)} == {stops[-1]}
    answer = probe.ask("chat", messages=chat("What is 2+2?", "It is 4."))
    ((_, reply),) = supervised_spans(answer["ids"], answer["labels"])
    assert reference.decode(reply[:-1]).split(">")[-1].strip() == "It is 4."


def assert_export_keeps_the_ids(probe, source, folder, reference):
    probe.ask("save", folder=folder)
    (folder / "config.json").write_text((source / "config.json").read_text())
    exported = AutoTokenizer.from_pretrained(folder)
    assert exported(TEXTS).input_ids == reference(TEXTS).input_ids
    assert exported.apply_chat_template(PLAIN_CHATS[1]) == reference.apply_chat_template(PLAIN_CHATS[1])


@pytest.mark.parametrize("case", CASES)
def test_a_familys_pipeline_and_template(probe, tmp_path, case):
    write_folder(case, tmp_path)
    reference, tokens = AutoTokenizer.from_pretrained(tmp_path), TOKENS[CASES[case][1]]
    stops = [token for token in dict.fromkeys([tokens.end_of_calls, CASES[case][2], tokens.end_of_turn]) if token]
    assert_same_as_transformers(probe, tmp_path, reference, stops)
    assert_export_keeps_the_ids(probe, tmp_path, tmp_path / "saved", reference)


PUBLISHED = {
    "ibm-granite/granite-3.1-1b-a400m-instruct": "<|end_of_text|>",
    "ibm-granite/granite-3.3-2b-instruct": "<|end_of_text|>",
    "allenai/OLMo-2-0425-1B-Instruct": "<|endoftext|>",
    "HuggingFaceTB/SmolLM3-3B": "<|im_end|>",
}


@pytest.mark.slow
@pytest.mark.parametrize("name", PUBLISHED)
def test_a_published_tokenizer_and_template(probe, tmp_path, name):
    folder = hub_tokenizer(name)
    reference = AutoTokenizer.from_pretrained(folder)
    assert_same_as_transformers(probe, folder, reference, [PUBLISHED[name]])
    tools = None if "OLMo" in name else TOOLS
    assert_same_prompts(probe, reference, chat("When?", "At 9.", "Sure?", "Yes.", system="Be brief."), tools)
    assert_export_keeps_the_ids(probe, folder, tmp_path, reference)


@pytest.mark.parametrize("file", ["chat_template.json", "processor_config.json"])
def test_a_template_that_only_the_processor_has(probe, tmp_path, file):
    reference = make_tokenizer("gemma3")
    reference.save_pretrained(tmp_path)
    (tmp_path / file).write_text(json.dumps({"chat_template": "{{ messages[-1].content }}"}))
    probe.load(tmp_path)
    assert_same_prompts(probe, reference, PLAIN_CHATS[1])

    (tmp_path / "chat_template.jinja").unlink()
    (tmp_path / file).write_text(json.dumps({"chat_template": reference.chat_template}))
    probe.load(tmp_path)
    assert_same_prompts(probe, reference, PLAIN_CHATS[1])

    (tmp_path / file).write_text('{"chat_template": ')
    assert file in probe.ask("load", folder=tmp_path, template="auto")["error"]
