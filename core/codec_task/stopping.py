"""Stop strings, in finished and in growing text."""

from collections.abc import Iterable


class StopStrings:
  r"""Texts that end an output, and are left out of it. `\n`, spelled out, also means a newline."""

  def __init__(self, strings: Iterable[str]) -> None:
    self.strings = sorted({form for each in strings for form in (each, each.replace(r'\n', '\n'))})

  def AreIn(self, text: str) -> bool:
    return any(each in text for each in self.strings)

  def Cut(self, text: str) -> str:
    """All that comes before the first of them."""
    return text[: min((text.find(each) for each in self.strings if each in text), default=None)]

  def Settled(self, text: str) -> str:
    """The part of a growing text that will be in the output, whatever tokens follow."""
    text = text.rstrip('\ufffd')  # The first bytes of a character.
    reach = max(map(len, self.strings), default=0)
    for start in range(max(len(text) - reach, 0), len(text)):
      if any(each.startswith(text[start:]) for each in self.strings):
        return self.Cut(text)[:start]
    return self.Cut(text)
