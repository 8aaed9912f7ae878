"""Chat templates. They come with downloaded models, so they run in Jinja's sandbox."""

import datetime
import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, NoReturn

from zoo.core import errors
from zoo.core.data import messages
from zoo.core.importing.source import Json

if TYPE_CHECKING:
  import jinja2.ext

_ALTERNATING = (messages.USER, messages.ASSISTANT)


class ChatTemplate:
  """Turns a conversation into the prompt for the assistant's next turn.

  A template has the variables, functions and tags that Transformers gives it.
  """

  def __init__(self, source: str, system_prompt: str = '') -> None:
    sandbox = errors.ImportExtra('jinja2.sandbox', 'pretrained')
    environment = sandbox.ImmutableSandboxedEnvironment(
      trim_blocks=True, lstrip_blocks=True, extensions=['jinja2.ext.loopcontrols', _GenerationTag()]
    )
    environment.globals |= {'raise_exception': _Refuse, 'strftime_now': _Now}
    environment.filters['tojson'] = _ToJson  # Jinja's own escapes HTML.
    try:
      self._template = environment.from_string(source, {'tools': None, 'documents': None})
    except errors.ImportExtra('jinja2', 'pretrained').TemplateSyntaxError as error:
      raise errors.BadValueError(
        f'task.codec.chat_template, line {error.lineno}, is not valid Jinja: {error.message}'
      ) from None
    self._opening = [{'role': 'system', 'content': system_prompt}] if system_prompt else []

  def Render(self, turns: Sequence[str], place: str, **variables: Json) -> str:
    """The chat so far and, unless the assistant has the last turn, the start of its next one.

    Args:
      turns: Messages, or plain texts that alternate, from the user's.
      place: What to call the chat in an error.
      **variables: Such as `bos_token`.
    """
    roles = [messages.Role(text) or _ALTERNATING[i % 2] for i, text in enumerate(turns)]
    chat = [{'role': role, 'content': str(x)} for role, x in zip(roles, turns, strict=True)]
    try:
      return self._template.render(
        variables,
        messages=chat if roles[0] == messages.SYSTEM else self._opening + chat,
        add_generation_prompt=roles[-1] != messages.ASSISTANT,
      )
    except Exception as error:  # A template can raise whatever its expressions do.
      raise errors.BadValueError(
        f'task.codec.chat_template failed on {place}: {error}. Mend it, or set it to "" for none.'
      ) from None


def _GenerationTag() -> 'type[jinja2.ext.Extension]':
  """`{% generation %}` marks the assistant's words, and leaves the text as it is."""
  from jinja2 import ext, nodes, parser  # Jinja is an optional dependency.

  class Generation(ext.Extension):
    tags = {'generation'}

    def parse(self, reader: parser.Parser) -> nodes.Node:
      line = next(reader.stream).lineno
      body = reader.parse_statements(('name:endgeneration',), drop_needle=True)
      return nodes.Scope(body, lineno=line)

  return Generation


def _Refuse(message: str) -> NoReturn:
  raise ValueError(message)


def _Now(pattern: str) -> str:
  return datetime.datetime.now().strftime(pattern)


def _ToJson(
  value: Json,
  ensure_ascii: bool = False,
  indent: int | None = None,
  separators: tuple[str, str] | None = None,
  sort_keys: bool = False,
) -> str:
  return json.dumps(
    value, ensure_ascii=ensure_ascii, indent=indent, separators=separators, sort_keys=sort_keys
  )
