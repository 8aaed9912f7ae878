"""Lingvo's `symbolic`, for sizes that are all plain numbers."""

from zoo.core.porting import left_out

__all__ = ['IsExpr', 'IsSymbol', 'ToStatic']
Symbol = left_out.Name('zoo.core.symbolic', 'Symbol')


def IsSymbol(x: object) -> bool:
  return False


def IsExpr(x: object) -> bool:
  return False


def ToStatic(expr: int | list[int]) -> int | list[int]:
  return expr
