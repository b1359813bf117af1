"""Tiny models written by transformers, and generated rows to train them on."""

import io
import json
import random
import tarfile

import families
import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import (
    AutoModelForCausalLM,
    GPT2Config,
    LlamaConfig,
    MistralConfig,
    PreTrainedTokenizerFast,
    Qwen2Config,
    Qwen3Config,
)

WORDS = ["the", "slow", "train", "leaves", "yard", "at", "dawn", "with", "12", "wagons,", "café", "and", "signal."]
SPECIAL_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>"]
CHAT_TEMPLATE = (
    "{% for m in messages %}{{ '<|im_start|>' + m.role + '\n' + m.content + '<|im_end|>\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"
)

# Odd and prime sizes, so that no world size divides the tensors. The embedding has padding rows.
SHARED = {"vocab_size": 331, "bos_token_id": 0, "eos_token_id": 2}
LLAMA = {"num_hidden_layers": 2, "intermediate_size": 67, "max_position_embeddings": 1024, **SHARED}
GROUPED = {"hidden_size": 36, "num_attention_heads": 6, "num_key_value_heads": 2, **LLAMA}
CONFIGS = {
    "llama-tied": LlamaConfig(
        hidden_size=56,
        num_attention_heads=4,
        num_key_value_heads=2,
        tie_word_embeddings=True,
        rope_parameters={
            "rope_type": "llama3",
            "rope_theta": 500000.0,
            "factor": 8.0,
            "low_freq_factor": 1.0,
            "high_freq_factor": 4.0,
            "original_max_position_embeddings": 128,
        },
        **LLAMA,
    ),
    "llama-biased": LlamaConfig(
        hidden_size=35,
        num_attention_heads=5,
        num_key_value_heads=1,
        head_dim=8,
        attention_bias=True,
        mlp_bias=True,
        rms_norm_eps=1e-3,
        tie_word_embeddings=False,
        rope_parameters={"rope_type": "default", "rope_theta": 300.0},
        **LLAMA,
    ),
    "gpt2": GPT2Config(n_embd=35, n_head=5, n_layer=2, n_inner=67, n_positions=1024, **SHARED),
    # The sliding windows are shorter than most samples and longer than some.
    "mistral": MistralConfig(sliding_window=19, head_dim=8, **GROUPED),
    "qwen2": Qwen2Config(
        use_sliding_window=True,
        sliding_window=5,
        max_window_layers=1,
        tie_word_embeddings=True,
        rope_parameters={
            "rope_type": "yarn",
            "rope_theta": 1e4,
            "factor": 4.0,
            "original_max_position_embeddings": 256,
        },
        **GROUPED,
    ),
    "qwen3": Qwen3Config(
        use_sliding_window=True,
        sliding_window=40,
        layer_types=["sliding_attention", "full_attention"],
        head_dim=10,
        **GROUPED,
    ),
}


def sentence(generator, words):
    return " ".join(generator.choices(WORDS, k=words))


def chats(count, seed):
    """Mixes replies of 1 to 600 words, so that the mean of per-sample losses is far from the mean over tokens."""
    generator = random.Random(seed)
    rows = []
    for index in range(count):
        messages = [{"role": "system", "content": sentence(generator, 3)}] if index % 4 == 1 else []
        for _ in range(2 if index % 3 == 2 else 1):
            reply_words = 600 if index == 6 else (1, 90, 4, 2, 30, 11, 1)[index % 7]
            messages.append({"role": "user", "content": sentence(generator, generator.choice([1, 5, 40]))})
            messages.append({"role": "assistant", "content": sentence(generator, reply_words)})
        rows.append({"messages": messages})
    return rows


def documents(count, seed):
    generator = random.Random(seed)
    return [{"text": sentence(generator, generator.choice([2, 20, 150]))} for _ in range(count)]


def token_rows(lengths, seed, vocabulary=300):
    """Pre-tokenized rows, with every token supervised."""
    generator = random.Random(seed)
    return [{"input_ids": generator.choices(range(vocabulary), k=length)} for length in lengths]


def write_rows(path, rows):
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


def make_tokenizer():
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(
        vocab_size=310, special_tokens=SPECIAL_TOKENS, initial_alphabet=alphabet, show_progress=False
    )
    tokenizer.train_from_iterator([sentence(random.Random(0), 500)], trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<|endoftext|>", eos_token="<|im_end|>", chat_template=CHAT_TEMPLATE
    )


def make_small_tokenizer():
    """A tokenizer for a model whose vocabulary is too small for all bytes. Such a model trains on pre-tokenized
    rows."""
    tokenizer = Tokenizer(models.BPE({"<|endoftext|>": 0, "a": 1}, []))
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, eos_token="<|endoftext|>")


def write_model(name, folder, config=None):
    """Randomizes all weights, since the initial ones (norms 1, biases 0, nearly uniform attention) would hide bugs."""
    torch.manual_seed(0)
    model = AutoModelForCausalLM.from_config(config or CONFIGS.get(name) or families.config_of(name))
    with torch.no_grad():
        for key, parameter in model.named_parameters():
            is_norm_weight = parameter.ndim == 1 and key.endswith("weight")
            parameter.normal_(mean=1.0 if is_norm_weight else 0.0, std=0.15)
            # Gemma 4 does not scale its scores. Large ones would amplify fp32's rounding, in transformers too.
            if model.config.model_type == "gemma4_text" and key.endswith("q_norm.weight"):
                parameter.mul_(parameter.numel() ** -0.5)
        for key, buffer in model.named_buffers():
            if key.endswith("layer_scalar"):
                buffer.uniform_(0.5, 1.5)
    model.save_pretrained(folder)
    make_tokenizer().save_pretrained(folder)


def write_tar(path, members, mode="w", **options):
    with tarfile.open(path, mode, **options) as tar:
        for name, content in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(content)
            tar.addfile(info, io.BytesIO(content))
    return path


def tokenizer_of(folder):
    """Loads the folder's tokenizer.json unchanged. AutoTokenizer would rebuild it with the family's defaults."""
    return PreTrainedTokenizerFast.from_pretrained(folder)
