"""Reading the special tokens that a user's text spells out as plain text.

Turning off the matching of added tokens would not do: a unigram or word-level model has them among
its own pieces, and a chat template's must stay special. So they get other names, which no text has.
"""

import json
import re
import secrets
import types
from collections.abc import Iterable
from typing import TYPE_CHECKING

if TYPE_CHECKING:
  import tokenizers


class Templated(str):
  """A text whose special tokens are meant. Its users' parts went through `Tokenizer.Quote`."""


class Quoting:
  """Hides tokens in a text behind digits, which survive a template's filters."""

  def __init__(self, tokens: Iterable[str]) -> None:
    longest_first = sorted(tokens, key=len, reverse=True)
    self._prefix = f'{secrets.randbits(96):029d}'
    self._names = {token: f'{self._prefix}{i:07d}' for i, token in enumerate(longest_first)}
    self._swaps = self._names | {name: token for token, name in self._names.items()}
    spelled = '|'.join(map(re.escape, longest_first)) or '(?!)'
    self.spelled = re.compile(spelled)
    self._either = re.compile(f'{self._prefix}[0-9]{{7}}|{spelled}')

  def Quote(self, text: str) -> str:
    return self.spelled.sub(lambda match: self._names[match[0]], text)

  def IsQuoted(self, text: str) -> bool:
    return self._prefix in text

  def ForRenamed(self, text: str) -> str:
    """The text for the `Renamed` tokenizer: quoted tokens are spelled out, and the rest renamed."""
    return self._either.sub(lambda match: self._swaps.get(match[0], match[0]), text)

  def Renamed(
    self, library: types.ModuleType, backend: 'tokenizers.Tokenizer'
  ) -> 'tokenizers.Tokenizer':
    """A tokenizer with the same ids, which knows these tokens only by their other names."""
    spec, names = json.loads(backend.to_str()), self._names
    for added in spec['added_tokens']:
      added['content'] = names.get(added['content'], added['content'])
    model = spec['model']
    if isinstance(model['vocab'], dict):
      model['vocab'] = {names.get(piece, piece): i for piece, i in model['vocab'].items()}
    else:
      model['vocab'] = [[names.get(piece, piece), score] for piece, score in model['vocab']]
    if model.get('unk_token') in names:
      model['unk_token'] = names[model['unk_token']]
    if 'merges' in model:
      model['merges'] = [x for x in model['merges'] if names.keys().isdisjoint([*x, ''.join(x)])]
    return library.Tokenizer.from_str(json.dumps(spec))
