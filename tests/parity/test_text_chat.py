"""Chats against transformers' apply_chat_template. Each template marks what should carry loss with a `generation`
block, which transformers reads and we do not."""

import pytest
from chat_checks import CHATS, assert_same_prompts, assert_same_replies, make_tokenizer
from text_probe import GPT2, SMOLLM2, hub_tokenizer, running_probe
from transformers import AutoTokenizer, PreTrainedTokenizerFast

probe = pytest.fixture(running_probe, name="probe")

# Modelled on each family's template, but not copied from it.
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
