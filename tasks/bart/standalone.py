"""Marian's tokenizer, for the example of a LiteRT export."""

import json
import pathlib
import re

from zoo.core.serving.standalone.sentencepiece_tokenizer import SentencePieceTokenizer

_SPECIAL_TOKENS = ('</s>', '<pad>', '<unk>')
_CLITICS = (' .', ' ?', ' !', ' ,', " ' ", " n't", " 'm", " 's", " 've", " 're")


class MarianTokenizer:
  """SentencePiece splits the text, and a `vocab.json` gives the ids. `>>fra<<` is one token."""

  def __init__(
    self, splitter: SentencePieceTokenizer, vocabulary: pathlib.Path, clean_up_spaces: bool
  ) -> None:
    self._processor, self._clean_up_spaces = splitter.processor, clean_up_spaces
    self._ids = json.loads(vocabulary.read_bytes())
    self._tokens = {i: token for token, i in self._ids.items() if token not in _SPECIAL_TOKENS}

  def Encode(self, text: str) -> list[int]:
    tokens = []
    for part in re.split(f'({"|".join(_SPECIAL_TOKENS)})', text):
      whole = re.match(f'>>.*?<<|{"|".join(_SPECIAL_TOKENS)}', part, re.DOTALL)
      tokens += [whole[0]] if whole else []
      tokens += self._processor.EncodeAsPieces(part[whole.end() if whole else 0 :])
    return [self._ids.get(token, self._ids['<unk>']) for token in tokens]

  def Decode(self, ids: list[int]) -> str:
    tokens = [self._tokens[i] for i in ids if i in self._tokens]
    text = self._processor.DecodePieces(tokens).replace('▁', ' ').strip() if tokens else ''
    if self._clean_up_spaces:
      for spaced in _CLITICS:
        text = text.replace(spaced, spaced.strip())
    return text
