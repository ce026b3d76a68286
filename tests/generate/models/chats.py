"""Conversations, with the tokens that transformers makes of them."""

# ruff: noqa: E501 (a line break in the template would be part of its text)

import json

import tokenizers
import transformers

from .tiny import OUTPUT, byte_tokenizer, save

# It uses what published templates do: Python's methods and printing, namespaces, slices, loop controls and tojson.
TEMPLATE = """{{- bos_token }}
{%- set state = namespace(asked=-1) %}
{%- for message in messages[::-1] %}
    {%- if message.role == 'user' %}{% set state.asked = messages | length - 1 - loop.index0 %}{% break %}{% endif %}
{%- endfor %}
{% if tools is iterable and tools | length > 0 %}
<|start|>tools {{ tools[0].function.parameters }} {{ tools | map(attribute='function.name') | join('+') }}
    {% for tool in tools %}
{{ tool | tojson }}
{{ tool.function | tojson(indent=2, sort_keys=true, ensure_ascii=true) }}
    {% endfor %}
<|end|>
{% endif %}
{%- for message in messages %}
    {%- if message['role'] not in ['system', 'user', 'assistant', 'tool'] %}
        {{- raise_exception('there is no role ' ~ message.role) }}
    {%- endif %}
    {{- '<|start|>' + message.role.upper() + '\\n' }}
    {%- generation %}{{ message.content.split('</think>')[-1].lstrip('\\n') if loop.index0 < state.asked else message.content | trim }}{% endgeneration %}
    {%- for call in message.tool_calls or [] %}
<tool_call>{"name": "{{ call.function.name }}", "arguments": {{ call.function.arguments | tojson }}}</tool_call>
        {%- for key, value in call.function.arguments.items() %} {{ key }}={{ value }}{% endfor %}
    {%- endfor %}
    {%- if message.tool_call_id is defined %} ({{ message.name }}, {{ message.get('tool_call_id') }}){% endif %}
    {{- eos_token + '\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}<|start|>ASSISTANT
{% if thinks is defined and thinks is false %}<think></think>{% endif %}
{%- endif %}
"""

PLACE = {"type": "string", "description": "Such as 'Zürich' or \"<b>\""}
SCHEMA = {"type": "object", "properties": {"place": PLACE, "days": {"type": "number", "minimum": 0.5}}}
TOOLS = [
    {
        "name": "weather",
        "description": "Today's, in °C",
        "parameters": SCHEMA | {"additionalProperties": False},
    },
    {"name": "time", "description": "", "parameters": {}},
]
CALL = {"name": "weather", "arguments": {"place": "Köln", "days": 2, "exact": True, "more": [None, 1.5]}}
CHATS = [
    {"messages": [{"role": "user", "content": "  Why does iron rust? 😀\n"}]},
    {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": "{{ 1 + 1 }} \\n"},
            {"role": "assistant", "content": "<think>Hm.</think>\n\nTwo."},
            {"role": "user", "content": ""},
        ],
        "thinks": False,
    },
    {
        "messages": [
            {"role": "user", "content": "Rain?"},
            {
                "role": "assistant",
                "content": "",
                "tool_calls": [{"type": "function", "function": CALL, "id": "a1"}],
            },
            {"role": "tool", "content": '{"rain": true}', "name": "weather", "tool_call_id": "a1"},
        ],
        "tools": [{"type": "function", "function": tool} for tool in TOOLS],
    },
]


def write() -> None:
    """The model is wide enough for coded weights."""
    folder, inner = OUTPUT / "chat", byte_tokenizer()
    inner.add_special_tokens(
        ["<s>", "<|start|>", "<|end|>", tokenizers.AddedToken("<|other|>", normalized=True)]
    )
    inner.add_tokens(["<tool_call>", "</tool_call>"])
    tokenizer = transformers.TokenizersBackend(
        tokenizer_object=inner, bos_token="<s>", eos_token="<|end|>", chat_template=TEMPLATE
    )
    sizes = {"hidden_size": 64, "intermediate_size": 32, "num_attention_heads": 2, "num_key_value_heads": 1}
    config = transformers.LlamaConfig(
        **sizes,
        vocab_size=264,
        num_hidden_layers=2,
        max_position_embeddings=1500,
        tie_word_embeddings=True,
        eos_token_id=None,
    )
    model = save(folder.name, transformers.LlamaForCausalLM(config), 0.15)
    tokenizer.save_pretrained(folder)
    cases = []
    for chat in CHATS:
        options = {key: value for key, value in chat.items() if key != "messages"}
        inputs = tokenizer.apply_chat_template(
            chat["messages"], add_generation_prompt=True, return_tensors="pt", **options
        )
        ids = inputs["input_ids"][0].tolist()
        reply = model.generate(**inputs, do_sample=False, max_new_tokens=24, repetition_penalty=1.3)[
            0, len(ids) :
        ]
        cases.append(chat | {"ids": ids, "reply": reply.tolist()})
    (OUTPUT / "chat.json").write_text(json.dumps(cases) + "\n")
