"""The messages of a chat, as the fields of a record."""

from collections.abc import Mapping, Sequence
from typing import TypeGuard

from zoo.core import errors
from zoo.core.data import lines
from zoo.core.system.json_value import Json

SYSTEM, USER, ASSISTANT = ROLES = 'system', 'user', 'assistant'
Chat = Sequence[Mapping[str, str]]


class Message(str):
  """A text that knows who says it."""

  role: str

  def __repr__(self) -> str:
    return f'{self.role}: {super().__repr__()}'


def New(role: str, content: str) -> Message:
  message = Message(content)
  message.role = role
  return message


def Role(field: str) -> str | None:
  """None for a plain text."""
  return field.role if isinstance(field, Message) else None


def IsChat(value: object) -> TypeGuard[Chat]:
  """Whether a value is meant as a list of messages, rather than of texts or of chats."""
  return isinstance(value, list | tuple) and any(isinstance(each, Mapping) for each in value)


def Parse(value: Json, place: str) -> tuple[Message, ...]:
  """Reads a list of `{"role": ..., "content": ...}`. `place` starts the message of an error."""
  if not (isinstance(value, list | tuple) and value):
    raise errors.BadValueError(f'{place} holds {value!r:.60} where a list of messages is expected.')
  return tuple(_One(each, f'{place} message {i},') for i, each in enumerate(value, 1))


def _One(value: Json, place: str) -> Message:
  if not (isinstance(value, Mapping) and {'role', 'content'} <= value.keys()):
    raise errors.BadValueError(f'{place} is {value!r:.60}, but needs a "role" and a "content".')
  role, content = value['role'], value['content']
  # A table that is saved as JSON gives every message every key, and fills in null.
  if others := [
    k for k, x in value.items() if k not in ('role', 'content') and x not in (None, [])
  ]:
    raise errors.NotSupportedError(
      f'{place} has {others[0]!r}, which is not implemented. Keep only "role" and "content".'
    )
  if not (isinstance(role, str) and role in ROLES):
    raise errors.NotSupportedError(
      f'{place} has the role {role!r:.60}, but only {", ".join(ROLES)} are implemented.'
    )
  if not isinstance(content, str) or lines.HasSurrogate(content):
    raise errors.BadValueError(f'{place} has the content {content!r:.60}, which is not text.')
  return New(role, content)
