"""Real models' chat templates, from TRL's copies, each with a small tokenizer that has its special tokens."""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

from generated_chats import SCRIPTS
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast

TEMPLATES = Path(sys.prefix) / "apart/trl/chat_templates"
SPECIAL = re.compile(
    r"""<[|\uff5c][\w▁"]+[|\uff5c]>|\[/?(?:INST|SYSTEM_PROMPT|TOOL_\w+|AVAILABLE_TOOLS)\]"""
    r"|<\|\w+>|<\w+\|>|<(?:start|end)_of_\w+>"
)


@dataclass(frozen=True)
class Tokens:
    bos: str
    end_of_turn: str
    eos: str | None = None  # If it is not the end of a turn.
    end_of_calls: str | None = None
    thoughts: tuple[str, str] = ("<think>", "</think>")


GEMMA_THOUGHTS = ("<|channel>thought\n", "<channel|>")
HARMONY_THOUGHTS = ("<|channel|>analysis<|message|>", "<|end|><|start|>assistant")
FAMILIES = {
    Tokens("<|begin_of_text|>", "<|eot_id|>"): "llama3 llama3_1 llama3_1_v2 llama3_2",
    Tokens("<s>", "</s>"): "mistral mistral_v2 mistral_v3 mistral_7b_v0_3 mistral_nemo tinyllama",
    Tokens("<|endoftext|>", "<|im_end|>"): "qwen2 qwen2_base qwen2_5 qwen2_5_v2 qwen2_5_base qwen3 qwen3_v2 smollm2 "
    "qwen3_instruct_2507 qwen3_instruct_2507_v2 qwen3_thinking_2507 qwen3_5_think qwen3_5_nothink qwen3_6 qwen3_8 "
    "smollm3 smollm3_v2 phi4",
    Tokens(
        "<\uff5cbegin▁of▁sentence\uff5c>", "<\uff5cend▁of▁sentence\uff5c>"
    ): "deepseek_r1_distill deepseek_r1_distill_v2",
    Tokens("<s>", "<|end|>"): "phi3 phi3_5",
    Tokens("<s>", "<|end|>", "<|endoftext|>"): "phi4_mini phi4_mini_reasoning",
    Tokens("<bos>", "<end_of_turn>", "<eos>"): "gemma gemma3",
    Tokens("<bos>", "<turn|>", "<eos>", "<|tool_response>", GEMMA_THOUGHTS): "gemma4 gemma4_v3 gemma4_v4 gemma4_v5 "
    "gemma4_v7 gemma4_v8 gemma4_v9 gemma4_v10",
    Tokens("<|startoftext|>", "<|return|>", None, "<|call|>", HARMONY_THOUGHTS): "gptoss",
}
TOKENS = {name: tokens for tokens, names in FAMILIES.items() for name in names.split()}


def template_of(name):
    return (TEMPLATES / f"{name}.jinja").read_text()


def make_tokenizer(name):
    template, tokens = template_of(name), TOKENS[name]
    eos = tokens.eos or tokens.end_of_turn
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=700,
        special_tokens=sorted({tokens.bos, tokens.end_of_turn, eos, *SPECIAL.findall(template)}),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    # With tokens that would span the boundary between a prompt and its reply.
    tokenizer.train_from_iterator([*SCRIPTS, template, *[" Qz\n\n\n Qz"] * 99], trainer)
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token=tokens.bos, eos_token=eos, chat_template=template
    )
