"""Shows the examples at the end of docstrings as code in the API reference."""

import re

import griffe


class Fences(griffe.Extension):
    def on_instance(self, *, obj, **_):
        if obj.docstring:
            obj.docstring.value = re.sub(
                r"(?ms)^>>> .*", r"```pycon\n\g<0>\n```", obj.docstring.value
            )
