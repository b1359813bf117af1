"""Compares prompts and loss masks with transformers' apply_chat_template."""

from text_probe import supervised_spans
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers
from transformers import PreTrainedTokenizerFast


def chat(*contents, system=None):
    turns = [{"role": ["user", "assistant"][i % 2], "content": content} for i, content in enumerate(contents)]
    return ([{"role": "system", "content": system}] if system else []) + turns


CHATS = [
    chat("What is 2+2?", "It is 4."),
    chat("Say yes", "yes", "yes", "yes", system="Say yes"),
    chat("assistant", "assistant", "Again", "user"),
    chat("Say nothing", "", "And now?", ""),
    chat(" padded \n", "\n  padded too \n", "next", "x "),
    chat("Cafe\u0301? 今天", "Cafe\u0301 ❤\ufe0f 很好"),
    chat("Why?", "<think>\nfirst\n</think>\n\nBecause.", "Sure?", "<think>second</think>Yes."),
    chat("One", "1", "Unanswered"),
]


def make_tokenizer(style):
    tokenizer = Tokenizer(models.BPE())
    if style == "bytes":
        tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False, trim_offsets=False)
    elif style == "metaspace":
        tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    else:
        tokenizer.normalizer = normalizers.Sequence(
            [normalizers.NFKD(), normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        )
    trainer = trainers.BpeTrainer(
        vocab_size=420,
        special_tokens=["<s>", "</s>", "<|start|>", "<|body|>", "<|eot|>"],
        initial_alphabet=[*pre_tokenizers.ByteLevel.alphabet(), " ", "\n"],
        show_progress=False,
    )
    tokenizer.train_from_iterator([f" {turn['content']}" for messages in CHATS for turn in messages], trainer)
    return PreTrainedTokenizerFast(tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>")


def assert_same_prompts(probe, reference, messages, tools=None):
    """Returns the ids of each reply's prompt and the reply."""
    answer = probe.ask("chat", messages=messages, tools=tools)
    samples = answer.get("samples", [answer])
    trained = [each for sample in samples for each in supervised_spans(sample["ids"], sample["labels"])]
    prompts = []
    for index in replies(messages):
        prompts.append(
            reference.apply_chat_template(messages[:index], tools=tools, add_generation_prompt=True)["input_ids"]
        )
        assert probe.ask("prompt", messages=messages[:index], tools=tools) == {"ids": prompts[-1]}
    assert sorted(prompt for prompt, _ in trained) == sorted(prompts), messages
    return [prompt + next(reply for own, reply in trained if own == prompt) for prompt in prompts]


def replies(messages):
    return [index for index, message in enumerate(messages) if message["role"] == "assistant"]


def assert_same_replies(probe, reference, messages, tools=None, template=None):
    """Each reply must match its rendering in the full chat or at the end of one. Compares token strings, since
    transformers lets a token span the prompt and the reply."""

    def spelled(ids):
        return "".join(reference.convert_ids_to_tokens(ids))

    def marked(chat):
        tokens = reference.apply_chat_template(
            chat, tools=tools, chat_template=template, return_assistant_tokens_mask=True
        )
        labels = [0 if loss else -100 for loss in tokens["assistant_masks"]]
        return [spelled(prompt + reply) for prompt, reply in supervised_spans(tokens["input_ids"], labels)]

    for index, ids in zip(replies(messages), assert_same_prompts(probe, reference, messages, tools), strict=True):
        assert spelled(ids) in [marked(messages[: index + 1])[-1], *marked(messages)], messages
