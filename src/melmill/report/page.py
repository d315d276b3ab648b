"""index.html"""

import jinja2

from melmill.records import Json

_TEMPLATE = """<!doctype html>
<html lang="en"><meta charset="utf-8"><title>melmill: {{ config.name }}</title>
<h1>{{ config.name }}: {{ verdict }}</h1>
<table><tr><th>Check<th>Status<th>Threshold<th>Found
{% for check in checks %}<tr><td>{{ check.name }}<td>{{ check.status }}<td>{{ check.threshold }}
<td>{{ check.found }}{% if check.status != "pass" %}<p>{{ check.cure }}{% endif %}
{% for example in check.examples %}<p>{{ example }}{% endfor %}
{% endfor %}</table>
<table><tr><th>Split<th>Input<th>Written<th>Rejected<th>Filtered<th>Hours
{% for name, split in splits.items() %}<tr><td>{{ name }}<td>{{ split.input }}
<td>{{ split.utterances }}<td>{{ split.rejected }}<td>{{ split.filtered }}
<td>{{ "%.3f" | format(split.hours) }}
{% endfor %}</table>
<p>Computed on {{ computed.devices | join(", ") }}.
{% for step, backends in computed.backends.items() %}{{ step }}: {{ backends | join(", ") }}.
{% endfor %}</html>
"""


def render(facts: Json) -> str:
    return jinja2.Environment(autoescape=True).from_string(_TEMPLATE).render(facts)
