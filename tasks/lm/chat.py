"""Chat templates. They come with downloaded models, so they run in Jinja's sandbox."""

import json
from collections.abc import Sequence
from typing import Any, NoReturn

from zoo.core import errors

_ROLES = ('user', 'assistant')


class ChatTemplate:
  """Turns a conversation into the prompt for the assistant's next turn."""

  def __init__(self, source: str, system_prompt: str = '') -> None:
    sandbox = errors.ImportExtra('jinja2.sandbox', 'pretrained')
    environment = sandbox.ImmutableSandboxedEnvironment(
      trim_blocks=True, lstrip_blocks=True, extensions=['jinja2.ext.loopcontrols']
    )
    environment.globals['raise_exception'] = _Refuse
    environment.filters['tojson'] = _ToJson  # Jinja's own escapes HTML.
    try:
      self._template = environment.from_string(source)
    except errors.ImportExtra('jinja2', 'pretrained').TemplateSyntaxError as error:
      raise errors.BadValueError(
        f'task.codec.chat_template, line {error.lineno}, is not valid Jinja: {error.message}'
      ) from None
    self._opening = [{'role': 'system', 'content': system_prompt}] if system_prompt else []

  def Render(self, turns: Sequence[str], place: str, **marks: str) -> str:
    """`turns` alternate, from the user's. `marks` are variables such as `bos_token`."""
    messages = [{'role': _ROLES[i % 2], 'content': text} for i, text in enumerate(turns)]
    try:
      return self._template.render(
        messages=self._opening + messages, add_generation_prompt=True, **marks
      )
    except Exception as error:  # A template can raise whatever its expressions do.
      raise errors.BadValueError(
        f'task.codec.chat_template failed on {place}: {error}. Mend it, or set it to "" for none.'
      ) from None


def _Refuse(message: str) -> NoReturn:
  raise ValueError(message)


def _ToJson(value: Any, indent: int | None = None) -> str:
  return json.dumps(value, ensure_ascii=False, indent=indent)
