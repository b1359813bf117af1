"""Chat templates and chats with tool calls, tool results and reasoning."""

# Modelled on each family's template, but not copied from it.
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
    # No header. The tools move to the last question, and only replies without tool calls have to alternate.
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
