"""A tiny model and tokenizer for each kind that GGUF distinguishes."""

import base64
import json

import first_qwen
import materials
from safetensors.torch import load_file, save_file
from tokenizer_materials import LLAMA, LLAMA3_WORDS, LLAMA_CONFIG, PROSE, SAMPLES, train_qwen, train_sentencepiece
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers
from transformers import (
    AutoTokenizer,
    GemmaTokenizer,
    GPT2Config,
    LlamaConfig,
    MistralConfig,
    PreTrainedTokenizerFast,
    Qwen2Config,
    Qwen3Config,
)
from transformers.convert_slow_tokenizer import bytes_to_unicode
from transformers.models.qwen3_5.tokenization_qwen3_5 import PRETOKENIZE_REGEX

ROWS = 928
SPECIAL = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
NUMBERS = "In 1987, 12345 wagons and 1000000 sleepers cost 3.14159 each.\n\n\n  It'S 20 2020 202020 ...\n\n"

LLAMA3_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|im_start|>{{ m.role }}\n\n{{ m.content | trim }}<|im_end|>{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n\n{% endif %}"
)
# Like Mistral's template, this puts the system message before the last question.
MISTRAL_TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}{% if m.role == 'user' %}[INST] "
    "{% if loop.last and messages[0].role == 'system' %}{{ messages[0].content + '\n\n' }}{% endif %}"
    "{{ m.content }}[/INST]{% elif m.role == 'assistant' %} {{ m.content + eos_token }}{% endif %}{% endfor %}"
)


def byte_level(use_regex):
    return pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=use_regex)


def split_by(pattern):
    return pre_tokenizers.Sequence([pre_tokenizers.Split(Regex(pattern), "isolated"), byte_level(False)])


SPLITTERS = {
    "gpt-2": byte_level(True),
    "smollm": pre_tokenizers.Sequence([pre_tokenizers.Digits(individual_digits=True), byte_level(True)]),
    "llama-bpe": split_by(LLAMA3_WORDS),
    "qwen2": split_by(LLAMA3_WORDS.replace(r"\p{N}{1,3}", r"\p{N}")),
    "tekken": split_by(
        r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
        r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
        r"|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    ),
    "qwen35": split_by(PRETOKENIZE_REGEX),
    "gpt-4o": split_by(
        r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
        r"|[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*(?i:'s|'t|'re|'ve|'m|'ll|'d)?"
        r"|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
    ),
    "smaug-bpe": pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(LLAMA3_WORDS), "removed", invert=True), byte_level(False)]
    ),
    "unknown": split_by(r"\p{L}{1,4}|\s+"),
}


def write_byte_level(folder, splitter):
    """Trains on entire lines, so that merges cross every pre-tokenizer's boundaries and a wrong one is noticed."""
    tokenizer = Tokenizer(models.BPE(ignore_merges=splitter in ("llama-bpe", "tekken")))
    tokenizer.pre_tokenizer = byte_level(False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=900, special_tokens=SPECIAL, initial_alphabet=alphabet, max_token_length=6, show_progress=False
    )
    tokenizer.train_from_iterator([*PROSE, *SAMPLES, *[NUMBERS] * 9], trainer)
    tokenizer.pre_tokenizer, tokenizer.decoder = SPLITTERS[splitter], decoders.ByteLevel()
    tokenizer.add_tokens(["<think>", "naïve yard"])
    if splitter == "qwen2":
        tokenizer.normalizer = normalizers.NFC()
    if splitter == "llama-bpe":
        tokenizer.post_processor = processors.TemplateProcessing(f"{SPECIAL[0]} $A", special_tokens=[(SPECIAL[0], 0)])
    template = LLAMA3_TEMPLATE if splitter == "llama-bpe" else materials.CHAT_TEMPLATE
    PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=SPECIAL[0], eos_token=SPECIAL[0], chat_template=template
    ).save_pretrained(folder)
    if splitter in ("gpt-2", "qwen2"):
        description = json.loads((folder / "tokenizer.json").read_text())
        description["model"]["merges"] = [" ".join(pair) for pair in description["model"]["merges"]]
        (folder / "tokenizer.json").write_text(json.dumps(description))


def write_sentencepiece(folder, legacy):
    for file in ("tokenizer.json", "chat_template.jinja", "generation_config.json"):
        (folder / file).unlink()
    train_sentencepiece(folder, **LLAMA)
    config = LLAMA_CONFIG | {"legacy": legacy, "chat_template": MISTRAL_TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    (folder / "added_tokens.json").write_text(json.dumps({"<|im_start|>": 900, "<|im_end|>": 901}))


def sentencepiece_bpe(folder, **options):
    """Returns a vocabulary with every merge that makes one of its pieces, as transformers converts it."""
    model = train_sentencepiece(folder, **LLAMA, **options)
    vocab = {model.id_to_piece(index): index for index in range(model.vocab_size())}
    cuts = ((piece[:cut], piece[cut:]) for piece in vocab for cut in range(1, len(piece)))
    return {"vocab": vocab, "merges": [(left, right) for left, right in cuts if left in vocab and right in vocab]}


def gemma_tokenizer(folder):
    pieces = sentencepiece_bpe(folder, add_dummy_prefix=False, bos_piece="<bos>", eos_piece="<eos>")
    tokenizer = GemmaTokenizer(**pieces, add_bos_token=True)
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ["\n", "\n\n", "▁▁", "<b>"]])
    tokenizer.add_special_tokens({"extra_special_tokens": ["<|channel>", "<turn|>"]})
    return tokenizer


SHARED = {"vocab_size": ROWS, "bos_token_id": 0, "eos_token_id": 0}
ROTARY = {
    "hidden_size": 64,
    "intermediate_size": 80,  # Not a multiple of the q8_0 block size.
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
    **SHARED,
}
YARN = {"rope_type": "yarn", "rope_theta": 1e4, "factor": 4.0, "original_max_position_embeddings": 256}
LINEAR = {"rope_type": "linear", "rope_theta": 300.0, "factor": 2.0}
LLAMA3 = materials.CONFIGS["llama-tied"].rope_parameters
CASES = {
    "llama2": (LlamaConfig(rope_parameters=LINEAR, **ROTARY), "legacy"),
    "llama3": (LlamaConfig(rope_parameters=LLAMA3, tie_word_embeddings=True, **ROTARY), "llama-bpe"),
    "llama-odd": (
        LlamaConfig(
            rope_parameters=YARN | {"beta_fast": 8.0, "attention_factor": 1.5},
            attention_bias=True,
            mlp_bias=True,
            head_dim=24,
            **ROTARY,
        ),
        "smollm",
    ),
    "mistral": (MistralConfig(sliding_window=512, head_dim=8, **ROTARY), "sentencepiece"),
    "qwen2": (Qwen2Config(rope_parameters=YARN, tie_word_embeddings=True, **ROTARY), "qwen2"),
    "qwen3": (Qwen3Config(head_dim=32, **ROTARY), "tekken"),
    "gpt2": (GPT2Config(n_embd=64, n_head=4, n_layer=2, n_inner=96, **SHARED), "gpt-2"),
}


def silence_rows_that_are_no_text(folder):
    """llama.cpp's server fails a reply that is not UTF-8, which a random model's would be."""
    tokenizer, weights = AutoTokenizer.from_pretrained(folder), load_file(folder / "model.safetensors")
    rows = [row for row in range(ROWS) if row >= len(tokenizer) or "\ufffd" in tokenizer.decode([row])]
    for table in weights.values():
        if len(table) == ROWS:
            table[rows] *= 0.01
    save_file(weights, folder / "model.safetensors", metadata={"format": "pt"})


def write_first_qwen(folder):
    """Writes a first-generation Qwen, with one token that no merge produces."""
    twin = ROTARY | {"num_key_value_heads": 4, "rms_norm_eps": 1e-4}
    materials.write_model("twin", folder, Qwen2Config(rope_parameters={"rope_theta": 700.0}, **twin))
    weights = first_qwen.renamed(load_file(folder / "model.safetensors"))
    for file in folder.iterdir():
        file.unlink()
    byte_of = {letter: byte for byte, letter in bytes_to_unicode().items()}
    vocabulary = train_qwen().get_vocab()
    tokens = [*(bytes(map(byte_of.get, token)) for token in sorted(vocabulary, key=vocabulary.get)[:600]), b" zqzq"]
    lines = (f"{base64.b64encode(token).decode()} {rank}\n" for rank, token in enumerate(tokens))
    (folder / "qwen.tiktoken").write_text("".join(lines))
    weights["lm_head.weight"][[row for row in range(ROWS) if row >= len(tokens) or not tokens[row].isascii()]] = 0
    save_file(weights, folder / "model.safetensors")
    sizes = {"vocab_size": ROWS, "hidden_size": 64, "intermediate_size": 160, "num_attention_heads": 4}
    (folder / "config.json").write_text(json.dumps(first_qwen.CONFIG | sizes | {"kv_channels": 16}))
    return folder


def write_case(name, folder, tokenizer=None):
    config, own_tokenizer = CASES[name]
    materials.write_model(name, folder, config)
    kind = tokenizer or own_tokenizer
    if kind in SPLITTERS:
        write_byte_level(folder, kind)
    else:
        write_sentencepiece(folder, legacy=kind == "legacy")
    silence_rows_that_are_no_text(folder)
    return folder
