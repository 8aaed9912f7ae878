"""The type of what `json` reads and writes."""

from collections.abc import Mapping, Sequence
from typing import TypeAlias

Json: TypeAlias = str | float | Sequence['Json'] | Mapping[str, 'Json'] | None
