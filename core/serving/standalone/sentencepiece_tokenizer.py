"""A SentencePiece model as a tokenizer."""

import pathlib

import sentencepiece


class SentencePieceTokenizer:
  """The subwords of a SentencePiece model."""

  def __init__(self, file: pathlib.Path) -> None:
    self.processor = sentencepiece.SentencePieceProcessor(model_proto=file.read_bytes())

  def Encode(self, text: str) -> list[int]:
    return self.processor.Encode(text)

  def Decode(self, ids: list[int]) -> str:
    return self.processor.Decode([i for i in ids if i < self.processor.GetPieceSize()])
