"""Tools, calls, results and reasoning against transformers' apply_chat_template. As in test_text_chat.py, a
`generation` block tells transformers alone where the loss belongs."""

import json

import pytest
from test_text_chat import assert_same_replies, make_tokenizer
from text_probe import running_probe
from transformers import AutoTokenizer

probe = pytest.fixture(running_probe, name="probe")

# In the manner of each family's template, not copies of them.
TEMPLATES = {
    # The tools go into the first question, and a call takes the place of the content.
    "llama3.1": r"""
{{- bos_token }}
{%- for turn in messages %}
  {{- '<|start|>' + ('ipython' if turn.role == 'tool' else turn.role) + '<|body|>\n\n' }}
  {%- if loop.first and tools is not none %}
    {%- for tool in tools %}{{ tool | tojson(indent=4) + '\n\n' }}{% endfor %}
  {%- endif %}
  {%- if 'tool_calls' in turn %}
    {%- generation %}
      {%- for call in turn.tool_calls | map(attribute='function') %}
        {{- '{"name": "' + call.name + '", "parameters": ' + call.arguments | tojson + '}' }}
      {%- endfor %}
      {{- '<|eot|>' }}
    {%- endgeneration %}
  {%- elif turn.role == 'assistant' %}
    {%- generation %}{{ turn.content | trim + '<|eot|>' }}{% endgeneration %}
  {%- else %}
    {{- (turn.content | tojson if turn.role == 'tool' else turn.content | trim) + '<|eot|>' }}
  {%- endif %}
{%- endfor %}
{{- '<|start|>assistant<|body|>\n\n' if add_generation_prompt }}""",
    # No header, the tools move to the last question, and only replies that call nothing have to alternate.
    "mistral": r"""
{%- set asked = messages | selectattr('role', 'equalto', 'user') | list %}
{%- for turn in messages | rejectattr('role', 'eq', 'tool') | rejectattr('tool_calls', 'defined') %}
  {%- if (turn.role == 'user') != loop.index0 is even %}{{ raise_exception('Roles must alternate.') }}{% endif %}
{%- endfor %}
{{- bos_token }}
{%- for turn in messages %}
  {%- if turn.role == 'user' %}
    {{- '[TOOLS]' + tools | tojson + '[/TOOLS]' if tools and turn == asked[-1] }}
    {{- '[INST]' + turn.content + '[/INST]' }}
  {%- elif turn.role == 'tool' %}
    {{- '[RESULT]{"content": ' + turn.content | string + ', "id": "' + turn.tool_call_id + '"}[/RESULT]' }}
  {%- elif turn.tool_calls is defined %}
    {%- generation %}[CALLS][
      {%- for call in turn.tool_calls %}
        {{- (call.function | tojson)[:-1] + ', "id": "' + call.id + '"}' + (']' + eos_token if loop.last else ', ') }}
      {%- endfor %}
    {%- endgeneration %}
  {%- else %}
    {%- generation %}{{ turn.content + eos_token }}{% endgeneration %}
  {%- endif %}
{%- endfor %}""",
    # Results share one turn, and reasoning is kept only after the last question.
    "qwen3": r"""
{%- if tools %}<|start|>system
{{ tools | map('tojson') | join('\n') }}<|eot|>
{% endif %}
{%- set last = namespace(question=0) %}
{%- for turn in messages %}{% if turn.role == 'user' %}{% set last.question = loop.index0 %}{% endif %}{% endfor %}
{%- for turn in messages %}
  {%- if turn.role == 'assistant' %}
    {{- '<|start|>assistant\n' }}
    {%- generation %}
      {%- if loop.index0 > last.question and (loop.last or turn.reasoning_content) %}
        {{- '<think>\n' + (turn.reasoning_content or '').strip('\n') + '\n</think>\n\n' }}
      {%- endif %}
      {{- turn.content or '' }}
      {%- for call in turn.tool_calls %}
        {{- '\n' if turn.content or not loop.first }}
        {{- '<call>\n' + call.function | tojson + '\n</call>' }}
      {%- endfor %}
      {{- '<|eot|>' }}
    {%- endgeneration %}
    {{- '\n' }}
  {%- elif turn.role == 'tool' %}
    {{- '<|start|>user' if loop.previtem.role != 'tool' }}
    {{- '\n<result>\n' ~ turn.content ~ '\n</result>' }}
    {{- '<|eot|>\n' if loop.last or loop.nextitem.role != 'tool' }}
  {%- else %}
    {{- '<|start|>' + turn.role + '\n' + turn.content + '<|eot|>\n' }}
  {%- endif %}
{%- endfor %}
{{- '<|start|>assistant\n' if add_generation_prompt }}""",
}

PARAMETERS = {"type": "object", "properties": {"to": {"type": "string", "description": "A <stop>, é & so on"}}}
TOOLS = [{"type": "function", "function": {"name": "route", "description": "Finds trains.", "parameters": PARAMETERS}}]


def user(content):
    return {"role": "user", "content": content}


def reply(content, **more):
    return {"role": "assistant", "content": content, **more}


def calls(*arguments):
    return [
        {"id": f"call0000{i}", "type": "function", "function": {"name": "route", "arguments": each}}
        for i, each in enumerate(arguments)
    ]


def result(content, number=0):
    return {"role": "tool", "tool_call_id": f"call0000{number}", "content": content}


CALL = reply("", tool_calls=calls({"to": "Kyōto", "via": [1.5, None, True]}))
CHATS = [
    [user("route?"), CALL],
    [user("Go"), CALL, result("9:15"), reply("At 9:15.")],
    [user("Go"), CALL, result("at 915"), CALL, result("none"), reply("No."), user("Later?"), CALL],
    [user("Go"), reply(None, tool_calls=calls({}, {"to": "x"})), result("a"), result("b", 1), reply("a"), user("?")],
    [user("Go"), {"role": "assistant", "tool_calls": calls({})}, result(""), reply("")],
]
# The other two templates would lose a part of these.
QWEN_CHATS = [
    [user("Go"), reply("Looking.", tool_calls=calls({"to": "x"})), result("route"), reply("route")],
    [
        user("Why?"),
        reply("So.", reasoning_content="\nFirst.\n"),
        user("Sure?"),
        reply("Yes.", reasoning_content="Second."),
    ],
    [user("A"), reply("a"), user("B"), CALL | {"reasoning_content": "Ask."}, result("r"), reply("b")],
]


@pytest.mark.parametrize("family", TEMPLATES)
def test_calls_and_reasoning_carry_loss_and_results_do_not(probe, tmp_path, family):
    reference = make_tokenizer("bytes")
    reference.chat_template = TEMPLATES[family]
    reference.save_pretrained(tmp_path)
    probe.load(tmp_path)
    for messages in CHATS + (QWEN_CHATS if family == "qwen3" else []):
        for tools in [TOOLS, None]:
            assert_same_replies(probe, reference, messages, tools)


@pytest.mark.parametrize("place", ["files", "config"])
def test_a_chat_with_tools_takes_the_template_for_them(probe, tmp_path, place):
    reference = make_tokenizer("bytes")
    needs_tools = "{% for tool in tools %}{% endfor %}" + TEMPLATES["qwen3"]
    reference.chat_template = {"default": TEMPLATES["llama3.1"], "tool_use": needs_tools}
    reference.save_pretrained(tmp_path / "model")
    if place == "config":
        for file in (tmp_path / "model").rglob("*.jinja"):
            file.unlink()
        config = tmp_path / "model/tokenizer_config.json"
        listed = [{"name": name, "template": text} for name, text in reference.chat_template.items()]
        config.write_text(json.dumps(json.loads(config.read_text()) | {"chat_template": listed}))
    facts = probe.load(tmp_path / "model")
    probe.ask("save", folder=tmp_path / "saved")
    assert probe.load(tmp_path / "saved") == facts
    for tools in [TOOLS, [], None]:
        assert_same_replies(probe, reference, CHATS[1], tools)
        assert_same_replies(probe, AutoTokenizer.from_pretrained(tmp_path / "saved"), CHATS[1], tools)
