"""Tokenizers that are a plain list of tokens."""

import abc
import collections
import csv
import functools
import gzip
import io
import json
import logging
import re
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Self

from zoo.core import errors, hyperparams
from zoo.core.config import checks, tree
from zoo.core.data import lines
from zoo.core.data.tokenizer import SpecialIds, Tokenizer

if TYPE_CHECKING:
  from tensorflow_datasets.core.deprecated.text import SubwordTextEncoder

_log = logging.getLogger(__name__)
_COUNT = re.compile(r'-?[\d.eE+-]+')
_HEADER = re.compile(
  r'"?(token|word|piece|term)s?"?\s*[\s,;]\s*"?(count|freq|frequency|score|id|index)s?"?[,;]*', re.I
)


class _TokenList(Tokenizer):
  """Special tokens that the list lacks are put before it."""

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define('pad_token', '<pad>', 'The padding token.')
    p.Define('bos_token', '<s>', "The BOS token, which starts the decoder's input.")
    p.Define('eos_token', '</s>', 'The EOS token, which ends a text.')
    p.Define(
      'unk_token', '<unk>', 'The unknown token, which stands for any that is not in the vocabulary.'
    )
    p.Define(
      'encoding',
      'utf-8',
      'The encoding of a given file, as Python names it, such as cp1252 or utf-16.',
      validator=checks.That(lines.IsEncoding, 'the name of a text encoding'),
    )
    return p

  @abc.abstractmethod
  def _Listed(self) -> Iterable[tuple[int, str]]:
    """Each token of the file, with its line number."""

  @abc.abstractmethod
  def _Split(self, text: str) -> Iterable[str]:
    """The tokens of a text."""

  @abc.abstractmethod
  def _Join(self, tokens: list[str]) -> str:
    """The text of tokens."""

  @functools.cached_property
  def pieces(self) -> list[str]:
    first_line: dict[str, int] = {}
    for number, token in self._Listed():
      if first_line.setdefault(token, number) != number:
        raise errors.BadValueError(
          f'{self.description} has {token!r} on line {first_line[token]} and again on line '
          f'{number}. Remove one.'
        )
    if not first_line:
      raise errors.BadValueError(f'{self.description} holds no tokens.')
    return [
      *(token for token in dict.fromkeys(self._SpecialTokens()) if token not in first_line),
      *first_line,
    ]

  @functools.cached_property
  def special(self) -> SpecialIds:
    return SpecialIds(*(self._ids[token] for token in self._SpecialTokens()))

  @functools.cached_property
  def _ids(self) -> dict[str, int]:
    return {token: i for i, token in enumerate(self.pieces)}

  def Encode(self, texts: Sequence[str]) -> list[list[int]]:
    # A special token that a user's text spells out is only an unknown word.
    unk, special, ids = self.special.unk, set(self._SpecialTokens()), self._ids
    return [
      [unk if token in special else ids.get(token, unk) for token in self._Split(text)]
      for text in texts
    ]

  def Decode(self, ids: Sequence[int]) -> str:
    silent = set(self.special[:3]) - {self.special.unk}
    return self._Join([self.pieces[i] for i in ids if i < len(self.pieces) and i not in silent])

  def _SpecialTokens(self) -> list[str]:
    p = self.params
    return [p.pad_token, p.bos_token, p.eos_token, p.unk_token]

  def _Lines(self) -> Iterator[tuple[int, str]]:
    p, stream = self.params, io.BytesIO(self.content)
    if p.path.lower().endswith('.gz'):
      stream = gzip.GzipFile(fileobj=stream)  # type: ignore[assignment]
    encoding, param = p.encoding if p.path else 'utf-8', tree.Join(tree.PathOf(p), 'encoding')
    return enumerate(lines.FromStream(stream, self.description, encoding, param), 1)

  def _MostCommon(self, texts: Iterable[str]) -> list[str]:
    counts = collections.Counter(token for text in texts for token in self._Split(text))
    ranked = sorted(
      counts.keys() - set(self._SpecialTokens()), key=lambda token: (-counts[token], token)
    )
    return ranked[: self.params.vocab_size - len(set(self._SpecialTokens()))]


class VocabularyFile(_TokenList):
  """For text that is already split at spaces. Each line holds a token, and perhaps its count."""

  SUFFIX = '.txt'

  @classmethod
  def Params(cls) -> hyperparams.InstantiableParams[Self]:
    p = super().Params()
    p.Define(
      'joiner',
      '@@',
      'The suffix of a subword that is joined to the next one in outputs; empty for none.',
    )
    p.Define(
      'delimiter',
      None,
      "What stands between a token and its count: ',', ';' or ' '; None to detect it.",
      validator=checks.OneOf((',', ';', ' ')),
    )
    return p

  def _Listed(self) -> Iterable[tuple[int, str]]:
    p, rows = self.params, [(number, x.strip(' \t')) for number, x in self._Lines() if x.strip()]
    delimiter = ' '
    if p.path and rows and not p.legacy_reading:
      if rows[0][1].startswith('{"') or [x for _, x in rows[:1] + rows[-1:]] == ['{', '}']:
        raise errors.BadValueError(
          f'{self.description} is JSON. Give a file with one token on each line.'
        )
      if _HEADER.fullmatch(rows[0][1]):
        _log.info('%s, line %d, is taken as a header.', self.description, rows.pop(0)[0])
      delimiter = p.delimiter or self._Delimiter([line for _, line in rows])
    for number, line in rows:
      if not p.legacy_reading and re.fullmatch(r'\s[ \t]+\d+', line):
        yield number, line[0]  # Such as a no-break space, before its count.
        continue
      match _Cells(line, delimiter):
        case [token] if delimiter == ' ' or token in self._SpecialTokens():
          yield number, token
        case [token, count] | [token, count, '#fairseq:overwrite'] if token and _COUNT.fullmatch(
          count
        ):
          yield number, token
        case []:
          pass
        case _:
          raise errors.BadValueError(
            f'{self.description}, line {number}, should hold a token and at most a count: '
            f'{line!r:.60}'
          )

  def _Delimiter(self, rows: list[str]) -> str:
    rows = [row for row in rows if row not in self._SpecialTokens()]
    for delimiter in ';,\t':
      # Tabs part cells as spaces do, unless the cells are quoted.
      pattern = r'".+"\t"' if delimiter == '\t' else rf'\S+{delimiter} ?"?-?\d|\d+{delimiter}\S'
      if 2 * sum(bool(re.match(pattern, row)) for row in rows) > len(rows):
        _log.warning(
          "%s is read with %r between a token and its count. For whole lines, set %s to ' '.",
          self.description,
          delimiter,
          tree.Join(tree.PathOf(self.params), 'delimiter'),
        )
        return delimiter
    return ' '

  def AsOutput(self, text: str) -> str:
    return self._Join(text.split())

  def _Split(self, text: str) -> Iterable[str]:
    return text.split()

  def _Join(self, tokens: list[str]) -> str:
    joiner, text = self.params.joiner, ' '.join(tokens)
    return text.replace(f'{joiner} ', '').removesuffix(joiner) if joiner else text

  def _Learn(self, values: Iterable[str]) -> bytes:
    return ''.join(f'{token}\n' for token in self._MostCommon(values)).encode()


def _Cells(line: str, delimiter: str) -> list[str]:
  """A line's cells. A number or a comma that is the token need not be quoted."""
  if delimiter == ' ':
    return line.split()
  if unquoted := re.fullmatch(rf'([\d.,;]+){delimiter}(\d+)', line):
    return list(unquoted.groups())
  try:
    cells = next(csv.reader([line.rstrip(delimiter)], delimiter=delimiter, skipinitialspace=True))
  except csv.Error:
    return [line]
  return [cell.strip() or cell for cell in cells]


class Characters(_TokenList):
  """One id for each character. Each line of its file holds one as a JSON string."""

  SUFFIX = '.chars'

  def _Listed(self) -> Iterable[tuple[int, str]]:
    for number, line in self._Lines():
      try:
        character = json.loads(line) if line.startswith('"') and len(line) > 1 else line
      except ValueError:
        character = line
      if len(character) > 1:
        raise errors.BadValueError(f'{self.description}, line {number}, is not one character.')
      if character:
        yield number, character

  def _Split(self, text: str) -> Iterable[str]:
    return text

  def _Join(self, tokens: list[str]) -> str:
    return ''.join(tokens)

  def _Learn(self, values: Iterable[str]) -> bytes:
    return ''.join(json.dumps(token) + '\n' for token in self._MostCommon(values)).encode()


class TfdsSubwords(Tokenizer):
  """A `.subwords` file of TFDS's `SubwordTextEncoder`, with the same ids.

  As in TensorFlow's tutorials, BOS and EOS have the two ids after those.
  """

  SUFFIX = '.subwords'

  @functools.cached_property
  def _encoder(self) -> 'SubwordTextEncoder':
    text = errors.ImportExtra('tensorflow_datasets', 'tfds').deprecated.text
    numbered = list(enumerate(lines.FromStream(io.BytesIO(self.content), self.description), 1))
    if not numbered or numbered[0][1] != '### SubwordTextEncoder':
      raise errors.BadValueError(f'{self.description} is not a .subwords file of TFDS.')
    first_line: dict[str, int] = {}
    for number, line in numbered[2:]:
      if line and first_line.setdefault(line[1:-1], number) != number:
        raise errors.BadValueError(
          f'{self.description} has {line} on line {first_line[line[1:-1]]} and again on line '
          f'{number}. Remove one.'
        )
    return text.SubwordTextEncoder(vocab_list=list(first_line))

  @functools.cached_property
  def pieces(self) -> list[str]:
    return [
      '<pad>',
      *self._encoder.subwords,
      *(f'<0x{byte:02X}>' for byte in range(256)),
      '<s>',
      '</s>',
    ]

  @property
  def special(self) -> SpecialIds:
    return SpecialIds(0, self._encoder.vocab_size, self._encoder.vocab_size + 1, -1)

  def Encode(self, texts: Sequence[str]) -> list[list[int]]:
    return [self._encoder.encode(text) for text in texts]

  def Decode(self, ids: Sequence[int]) -> str:
    text = self._encoder.decode([int(i) for i in ids if 0 < i < self._encoder.vocab_size])
    return text.replace('\\&undsc', '_')  # TFDS may learn its own escape for _ as subwords.
