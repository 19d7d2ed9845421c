"""Hooks that could never be called are refused at loading."""

import re

import pytest

from kt_engine.errors import ConfigError

PLUGIN = "plugins: [{module: own.py, class: Own}]"


def own(*methods):
    return {"own.py": "class Own:\n" + "".join(f"    {method}\n" for method in methods)}


@pytest.mark.parametrize(
    ("method", "said"),
    [
        ("def pre_llm_call(self): pass", "`def pre_llm_call(self, messages, *, context)`"),
        ("def pre_llm_call(messages): pass", "too many positional"),
        ("def pre_llm_call(self, messages, tools): pass", "'tools'"),
        ("def post_llm_call(self, response): pass", "(self, messages, response, usage, *"),
        ("def post_llm_call(self, response, messages, usage): pass", "would be given `messages`"),
        (
            "def pre_tool_execute(self, tool_name, args): pass",
            "(self, args, *, tool_name, context)",
        ),
        ("def on_load(self, context): pass", "`def on_load(self)`"),
        ("def get_prompt_content(self, context): pass", "`def get_prompt_content(self)`"),
        ("async def get_prompt_content(self): pass", "Remove its `async`"),
        ("post_tool_execute = 3", "not a callable"),
        ("def pre_tool_exec(self, args): pass", "Did you mean `pre_tool_execute`?"),
        ("def afterLlmCall(self, *args): pass", "Did you mean `post_llm_call`?"),
        ("def onload(self): pass", "Did you mean `on_load`?"),
    ],
)
def test_a_wrong_hook_is_refused_with_the_right_form(report, method, said):
    with pytest.raises(ConfigError, match=rf"config.yaml:1: plugins.0: Own.*{re.escape(said)}"):
        report(PLUGIN, own(method))


def test_other_methods_and_any_signature_that_can_be_called_pass(report):
    methods = own(
        "def pre_llm_call(self, history, tools=None, **extras): self.on_upload()",
        "def post_llm_call(self, *values): pass",
        "pre_tool_execute = staticmethod(lambda args, context: None)",
        *(f"def {name}(self): pass" for name in ("on_upload", "post_message", "download", "load")),
    )
    assert report(PLUGIN, methods).plugins == ("Own",)


def test_an_outputs_methods_are_checked_too(report):
    with pytest.raises(ConfigError, match=re.escape("`def write(self, text)`")):
        report("output: {module: own.py, class: Own}", own("def write(self): pass"))


async def test_so_is_a_plugin_that_is_given_from_python(build):
    class Own:
        def pre_llm_call(self):
            pass

    with pytest.raises(ConfigError, match="wrong signature"):
        await build("", plugins=[Own()])
    with pytest.raises(ConfigError, match="not the class"):
        await (await build("")).add_plugin(Own)
