"""T5's sentinels, for the example of a LiteRT export."""

import itertools
import json
import pathlib
import re

from zoo.core.serving.standalone.tokenizer import Tokenizer


class SentinelTokenizer:
  """Adds sentinels such as `<extra_id_0>` to another tokenizer, and leaves out unknown tokens."""

  def __init__(
    self, inner: Tokenizer, sentinels: pathlib.Path, unknown: int, inner_reads_them: bool
  ) -> None:
    self._inner, self._unknown, self._inner_reads_them = inner, unknown, inner_reads_them
    self._ids = json.loads(sentinels.read_bytes())
    self._spellings = {i: spelling for spelling, i in self._ids.items()}

  def Encode(self, text: str) -> list[int]:
    if self._inner_reads_them or not self._ids:
      return self._inner.Encode(text)
    ids: list[int] = []
    for part in re.split(r'(<extra_id_\d+>)', text):
      ids += [self._ids[part]] if part in self._ids else self._inner.Encode(part)
    return ids

  def Decode(self, ids: list[int]) -> str:
    parts = []
    known = [i for i in ids if i != self._unknown]
    for are_sentinels, run in itertools.groupby(known, self._spellings.__contains__):
      members = list(run)
      if are_sentinels:
        parts += [self._spellings[i] for i in members]
      else:
        parts.append(self._inner.Decode(members))
    return ' '.join(filter(None, parts))
