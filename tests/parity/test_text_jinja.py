"""The Jinja interpreter against the Jinja environment that transformers sets up."""

import random

import jinja2
import pytest
from text_probe import running_probe
from transformers.utils.chat_template_utils import _compile_jinja_template as compile_template

probe = pytest.fixture(running_probe, name="probe", scope="module")

VARIABLES = {
    "text": "  Grüß dich, o'neil-smith (ΟΔΟΣ)\n\nsecond line\u2003",
    "numbers": [3, 1, 2, 3],
    "people": [{"name": "bo", "age": 30, "pet": {"kind": "cat"}}, {"name": "Al", "age": 0}, {"name": "Cy", "age": 7}],
    "nested": {"b": [1, 2.5, None, True, {}, []], "a": {"é": '<"\\\n\x01\x7f😀'}, "items": 1},
    "nothing": None,
}

EXPRESSIONS = r"""
1 + 2 * 3 - 4, 7 // 2, -7 // 2, 7 % -3, -7 % 3, 7 / 2, 4 / 2, 2 ** 3 ** 2, -2 ** 2, 2 ** -1, 7.5 // 2, -7.5 % 2
1e16, 1e15, 0.0001, 0.00001, 1.5e-7, 1_000, 0.1 + 0.2, true + 1, 3 * 'ab', [1] * 2, 'a' * -1
1 ~ 2 ~ none ~ missing ~ true, 'a' 'b', [1] + [2], (1,) + (2,), (), 'a' + 1 ~ 'b', 'a' + ' b ' | trim + 'c'
'\n\t\\\'\x41\u00e9\U0001F600\101\q', "it's", '"\'', '\x00\x85\u200b é', '}} %}'
1 < 2 < 3, 3 > 2 > 2, 'a' <= 'b', [1, 2] < [1, 3], 1 == 1.0, 1 != '1', [1] == (1,), missing == other, none == missing
{'a': 1, 'b': 2} == {'b': 2, 'a': 1}, {'a': {'b': 1}}, {1: 'x', 1.0: 'y'}, {0: 'a', 5: 'b'}[5]
'dich' in text, 4 not in numbers, 'a' in nested, 1 in missing, not 1 in numbers, not none is none
0 or 'x', '' and 1, none or missing or [], 1 and 2, 'a' if 0 else 'b' if 1 else 'c', ('a' if false) ~ 'b'
(numbers | length > 3) != (numbers[0] % 2 == 0), -numbers[0] | abs
numbers[1:], numbers[:-1], numbers[::-1], numbers[-9:9:2], numbers[3:0:-2], numbers[-1], numbers.0, people.0.name
text[2:6], text[::-1], text[4], text[-1], numbers[9] is defined, nothing.x is defined, nothing[0] is defined
nested['items'], nested.items() | list, nested.keys() | list, nested.values() | length, nested.get('z')
nested.get('z', 1)
text.strip(), text.lstrip(), text.rstrip(), text.strip(' Gr\u2003'), text.upper(), text.lower(), text.title()
text.split(), text.split(' '), text.split(None, 1), text.split('\n', 1), text.rsplit(' ', 1), text.rsplit(None, 2)
text.splitlines(), 'a\r\nb\n'.splitlines(), ''.split(), ''.split(','), 'aB cD'.capitalize(), text.count('i')
text.startswith('  G'), text.endswith(('x', '\u2003')), text.find('dich'), text.rfind('i'), text.find('zz')
text.replace('i', 'II'), text.replace('i', '', 1), 'abc'.removeprefix('a'), 'abc'.removesuffix('x')
'-'.join(['a', 'b'])
'<{}|{}>{{}}'.format(1, 'a'), '{1}{0}{x}'.format('a', 'b', x=none), numbers.count(3), numbers.index(2)
text | trim, text | title, text | capitalize, text | upper, text | length, text | replace('i', 'y'), none | trim
text | indent, text | indent(2, true), text | indent('> ', blank=true), 'a\n' | indent, missing | trim, missing | length
missing | default('d'), none | default('d'), '' | default('d', true), missing | d, 1 | string, '<&' + '<' | safe ~ ''
'<&' + '<' | safe + '\'">'
'12' | int, ' 3.9 ' | int, 'x' | int, 'x' | int(5), none | int, -3.9 | int, true | int, '1.5' | float, 2 | float
numbers | first, numbers | last, [] | first, numbers | sum, numbers | min, numbers | max, 'ab' | list, 'ab' | reverse
numbers | sort, numbers | sort(reverse=true), numbers | unique | list, numbers | reverse | list, numbers | join(', ')
people | sort(attribute='name') | join('/', attribute='name'), people | sum(attribute='age')
people | max(attribute='age')
people | map(attribute='name') | map('upper') | list, people | map(attribute='pet.kind', default='-') | list
people | selectattr('age') | list, people | rejectattr('pet', 'defined') | list
people | selectattr('age', '>', 5) | list
numbers | select('odd') | list, numbers | reject('equalto', 3) | list, numbers | select('in', [1, 2]) | list
'always true' if [] | select else 'no', none | selectattr('a') | list, nested | dictsort, missing | items | list
nested | tojson, nested | tojson(indent=2), nested | tojson(ensure_ascii=true, sort_keys=true), {1: (2, 3)} | tojson
nested | tojson(separators=(',', ':')), nested | tojson(indent=0), nested | string, [missing]
range(3) | list, range(5, 0, -2) | list, range(2, 2) | length, dict(a=1, b=2), dict(nested, a=0), dict([(1, 2)])
range(*[1, 3]) | list, dict(z=1, **people[1])
4 is divisibleby 2, 4 is not odd, false is sameas false, 0 is sameas false, 1 is eq 1, 1 is in numbers
range is callable
strftime_now('%%|%n'), strftime_now('%d %b %Y') | length
""".strip().splitlines()

STATEMENTS = [
    "{% for v in [missing, none, true, false, 1, 1.5, 'a', [], (), {}] %}{{ v is defined, v is undefined, v is none, "
    "v is boolean, v is true, v is false, v is integer, v is float, v is number, v is string, v is mapping, "
    "v is iterable, v is sequence }}{% endfor %}",
    "{% for n in numbers %}{{ loop.index, loop.index0, loop.revindex, loop.revindex0, loop.first, loop.last, "
    "loop.length, loop.cycle('a', 'b') }}{{ loop.previtem }}{{ loop.nextitem }}{% endfor %}",
    "{% for n in numbers if n > 1 %}{{ loop.index }}/{{ loop.length }} {% else %}none{% endfor %}",
    "{% for n in missing %}x{% else %}empty{% endfor %}{% for n in [1] %}{% break %}{% else %}broke{% endfor %}",
    "{% for n in numbers %}{% if n == 1 %}{% continue %}{% elif n == 2 %}{% break %}{% endif %}{{ n }}{% endfor %}",
    "{% for k, v in nested | items %}{% for c in k %}{{ loop.index }}{% endfor %}{{ loop.index }}{% endfor %}",
    "{% set x = 1 %}{% for n in numbers %}{{ x }}{% set x = x + n %}{{ x }}{% endfor %}{{ x }}{{ n }}",
    "{% if true %}{% set a, (b, c) = 1, (2, 3) %}{% endif %}{{ a, b, c }}{% set numbers = numbers[1:] %}{{ numbers }}",
    "{% set ns = namespace(sum=0, all=[]) %}{% for n in numbers %}{% set ns.sum = ns.sum + n %}"
    "{% set ns.all = ns.all + [n] %}{% endfor %}{{ ns.sum, ns.all, ns.other is defined }}",
    "{% set block | upper | trim %} a{% set y = 1 %}{{ y }} {% endset %}[{{ block }}{{ y }}]",
    "{% set e %}{% endset %}{{ e }}",
    "{% filter replace('a', 'b') | upper %}banana{% endfilter %}{% generation %} x{% endgeneration %}",
    "{% macro m(a, b=a ~ '!', c=none) %}{{ a }}{{ b }}{{ c }}{{ late }}{{ n }}{% endmacro %}{% set late = 'L' %}"
    "{% for n in [1] %}{{ m(1) }}{{ m(1, c=2) }}{{ m() }}{{ m(missing, 2) | length }}{% endfor %}",
    "{% macro down(n) %}{{ n }}{% if n %}{{ down(n - 1) }}{% endif %}{% endmacro %}{{ down(20) }}",
    "a\n  {% raw %}\n {{ x }} {% if %}\n  {% endraw %}\nb {%- raw -%} c {%- endraw -%} d { e",
    "one\r\ntwo\rthree\n\n",
    "{% if false %}{{ text | wordwrap }}{% endif %}a filter that is not reached does no harm",
]

FAULTS = [
    "{{ missing.name }}",
    "{{ 'a' + 1 }}",
    "{{ 'a' + missing }}",
    "{{ 'a' + none }}",
    "{{ 1 < 'a' }}",
    "{{ 1 // 0 }}",
    "{{ 1 in text }}",
    "{{ none | length }}",
    "{{ numbers | select | length }}",
    "{{ missing | tojson }}",
    "{{ numbers.append(1) }}",
    "{{ range(200000) }}",
    "{% for x in none %}{% endfor %}",
    "{% set a, b = [1] %}",
    "{% set nested.a = 1 %}",
    "{% macro m() %}{% endmacro %}{{ m(1) }}",
    "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
    "{% break %}",
    "{% if true %}",
    "{% endif %}",
    "{{ 1 + }}",
    "{{ 'open }}",
    "{# open",
]


def assert_renders_alike(probe, template):
    expected = compile_template(template).render(**VARIABLES)
    assert probe.ask("render", template=template, variables=VARIABLES) == {"text": expected}, ascii(template)


@pytest.mark.parametrize("template", ["{{ " + line + " }}" for line in EXPRESSIONS] + STATEMENTS)
def test_renders_as_jinja_does(probe, template):
    assert_renders_alike(probe, template)


@pytest.mark.parametrize("template", FAULTS)
def test_fails_where_jinja_fails(probe, template):
    with pytest.raises((jinja2.TemplateError, TypeError, ValueError, ArithmeticError, RecursionError, SyntaxError)):
        compile_template(template).render(**VARIABLES)
    assert probe.ask("render", template="\n\n" + template, variables=VARIABLES).get("line") == 3


def test_white_space_around_tags(probe):
    rng = random.Random(0)

    def piece():
        left, right = rng.choice(["", "", "-", "+"]), rng.choice(["", "", "-", "+"])
        tags = [f"{{%{left} set x = 1 {right}%}}", f"{{#{left} note {right}#}}", f"{{{{{left} 1 {right.strip('+')}}}}}"]
        return rng.choice([*tags, " ", "\t ", "\n", "\n", "\r\n", "\xa0", "a"])

    for _ in range(400):
        assert_renders_alike(probe, "".join(piece() for _ in range(rng.randrange(1, 12))))
