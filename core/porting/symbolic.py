"""Lingvo's `symbolic`, for sizes that are all plain numbers."""

from zoo.core.porting import left_out

__all__ = ['IsExpr', 'IsSymbol', 'ToStatic']
Symbol = left_out.Name('zoo.core.symbolic', 'Symbol')


def IsSymbol(x: object) -> bool:
  """Returns False, since all sizes are plain numbers here."""
  return False


def IsExpr(x: object) -> bool:
  """Returns False, since all sizes are plain numbers here."""
  return False


def ToStatic(expr: int | list[int]) -> int | list[int]:
  """Returns `expr` unchanged, since all sizes are plain numbers here."""
  return expr
