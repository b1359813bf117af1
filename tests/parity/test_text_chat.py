"""Chats against transformers' apply_chat_template. Each template marks what should carry loss with a `generation`
block, which transformers reads and we do not."""

import pytest
from text_probe import GPT2, SMOLLM2, hub_tokenizer, running_probe, trained_stretches
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, trainers
from transformers import AutoTokenizer, PreTrainedTokenizerFast

probe = pytest.fixture(running_probe, name="probe")

# In the manner of each family's template, not copies of them.
TEMPLATES = {
    "llama2": r"""
{% if messages[0]['role'] == 'system' %}
  {% set rest, system = messages[1:], '<<SYS>>\n' + messages[0]['content'] + '\n<</SYS>>\n\n' %}
{% else %}
  {% set rest, system = messages, '' %}
{% endif %}
{% for turn in rest %}
  {% if (turn['role'] == 'user') != (loop.index0 % 2 == 0) %}{{ raise_exception('Roles must alternate.') }}{% endif %}
  {% if turn['role'] == 'user' %}
    {{- bos_token + '[INST] ' + ((system if loop.first else '') + turn['content']).strip() + ' [/INST] ' -}}
  {% else %}
    {% generation %}{{ turn['content'].strip() + ' ' + eos_token }}{% endgeneration %}
  {% endif %}
{% endfor %}""",
    "llama3": r"""
{%- if not today is defined %}{% set today = strftime_now('%Y') | length %}{% endif %}
{%- macro header(role) %}{{ '<|start|>' + role + '<|body|>\n\n' }}{% endmacro %}
{{- bos_token + header('system') + 'Digits in the year: ' ~ today + '<|eot|>' }}
{%- for turn in messages if not tools is not none %}
  {{- header(turn.role) }}
  {%- if turn.role == 'assistant' %}
    {%- generation %}{{ turn.content | trim + '<|eot|>' }}{% endgeneration %}
  {%- else %}
    {{- turn.content | trim + '<|eot|>' }}
  {%- endif %}
{%- endfor %}
{{- header('assistant') if add_generation_prompt }}""",
    "mistral": r"""
{%- set system = messages | selectattr('role', 'equalto', 'system') | map(attribute='content') | join('\n') %}
{%- set questions = messages | selectattr('role', 'equalto', 'user') | list %}
{{- bos_token }}
{%- for turn in messages | rejectattr('role', 'eq', 'system') %}
  {%- if turn.role == 'user' %}
    {{- '[INST]' + (system + '\n\n' if system and turn == questions[-1] else '') + turn.content + '[/INST]' }}
  {%- else %}
    {%- generation %}{{ turn.content + eos_token }}{% endgeneration %}
  {%- endif %}
{%- endfor %}""",
    "qwen3": r"""
{%- set state = namespace(last_question=none) %}
{%- for turn in messages[::-1] %}
  {%- if turn.role == 'user' %}{% set state.last_question = loop.revindex0 %}{% break %}{% endif %}
{%- endfor %}
{%- for turn in messages %}
  {{- '<|start|>' + turn.role + '\n' }}
  {%- if turn.role != 'assistant' %}{{ turn.content + '<|eot|>\n' }}{% continue %}{% endif %}
  {%- set parts = turn.content.split('</think>') %}
  {%- set latest = loop.index0 > state.last_question %}
  {%- generation %}
    {{- '<think>\n\n</think>\n\n' if latest and parts | length == 1 }}
    {%- if latest and parts | length > 1 %}
      {{- '<think>\n' + parts[0].split('<think>')[-1].strip('\n') + '\n</think>\n\n' }}
    {%- endif %}
    {{- parts[-1].lstrip('\n') }}
    {%- for call in turn.tool_calls %}{{ '\n<call>' + call.function | tojson + '</call>' }}{% endfor %}
    {{- '<|eot|>' }}
  {%- endgeneration %}
  {{- '\n' }}
{%- endfor %}
{{- '<|start|>assistant\n' if add_generation_prompt }}""",
}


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
    trained = [each for sample in samples for each in trained_stretches(sample["ids"], sample["labels"])]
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
    """A reply is as the template prints it in the whole chat, or at the end of one. Its tokens are spelled out, since
    transformers lets one reach back into the prompt."""

    def spelled(ids):
        return "".join(reference.convert_ids_to_tokens(ids))

    def marked(chat):
        tokens = reference.apply_chat_template(
            chat, tools=tools, chat_template=template, return_assistant_tokens_mask=True
        )
        labels = [0 if loss else -100 for loss in tokens["assistant_masks"]]
        return [spelled(prompt + reply) for prompt, reply in trained_stretches(tokens["input_ids"], labels)]

    for index, ids in zip(replies(messages), assert_same_prompts(probe, reference, messages, tools), strict=True):
        assert spelled(ids) in [marked(messages[: index + 1])[-1], *marked(messages)], messages


@pytest.mark.parametrize("style", ["bytes", "metaspace", "normalized"])
@pytest.mark.parametrize("family", TEMPLATES)
def test_ids_and_loss_for_each_family_of_template(probe, tmp_path, family, style):
    reference = make_tokenizer(style)
    reference.chat_template = TEMPLATES[family]
    reference.save_pretrained(tmp_path)
    stops = ["</s>", "<|eot|>"] if "<|eot|>" in TEMPLATES[family] else ["</s>"]
    assert probe.load(tmp_path)["stops"] == reference.convert_tokens_to_ids(stops)
    for messages in CHATS:
        assert_same_replies(probe, reference, messages)


def test_smollm2s_own_template(probe):
    # AutoTokenizer in transformers 5 picks GPT-2's class, which leaves out tokenizer.json's split at digits.
    folder = hub_tokenizer(SMOLLM2)
    reference = PreTrainedTokenizerFast.from_pretrained(folder)
    marked = reference.chat_template.replace(
        "'\n' + message['content'] + '<|im_end|>' + '\n'}}",
        "'\n'}}{% set body = message['content'] + '<|im_end|>' %}{% if message['role'] == 'assistant' %}"
        "{% generation %}{{ body }}{% endgeneration %}{% else %}{{ body }}{% endif %}{{ '\n' }}",
    )
    probe.load(folder)
    for messages in CHATS:
        assert_same_replies(probe, reference, messages, template=marked)


@pytest.mark.parametrize("template", ["chatml", "llama2", "alpaca", "qwen"])
@pytest.mark.parametrize("name", [None, GPT2])
def test_a_saved_folder_chats_as_training_did(probe, tmp_path, name, template):
    probe.load(name and hub_tokenizer(name), template)
    probe.ask("save", folder=tmp_path)
    reference = AutoTokenizer.from_pretrained(tmp_path)
    for messages in CHATS:
        assert_same_prompts(probe, reference, messages)


def test_a_folder_saved_with_no_template_has_none(probe, tmp_path):
    for template in ["auto", "none"]:
        probe.load(hub_tokenizer(SMOLLM2), template)
        probe.ask("save", folder=tmp_path)
    assert AutoTokenizer.from_pretrained(tmp_path).chat_template is None
