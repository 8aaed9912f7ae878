"""What knows no model family: params, layers, optimization, input, checkpoints and runners."""

import re
from typing import NoReturn

from zoo.core import errors

_LEFT_OUT = re.compile(r'quant|prun|tpu|gshard|gpipe|xla_|recurrent|rnn_|builder|^ops$|^attention$')


def __getattr__(name: str) -> NoReturn:
  if _LEFT_OUT.search(name):
    raise ModuleNotFoundError(
      f"Lingvo's core.{name} is not part of paramzoo. See {errors.PORTING_PAGE}."
    )
  raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
