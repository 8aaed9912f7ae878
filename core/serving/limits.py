"""How long an output may be."""

from typing import NamedTuple


class OutputLimit(NamedTuple):
  """At most `most` tokens and, if there is a `ratio`, that times the input's plus `allowance`."""

  most: int
  ratio: float | None = None
  allowance: int = 0

  def For(self, input_length: int) -> int:
    if self.ratio is None:
      return self.most
    return min(self.most, int(input_length * self.ratio) + self.allowance)
