"""What an example asks of a tokenizer."""

from typing import Protocol


class Tokenizer(Protocol):
  """Maps text to ids, without BOS or EOS, and back."""

  def Encode(self, text: str) -> list[int]: ...

  def Decode(self, ids: list[int]) -> str: ...
