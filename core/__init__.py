"""What knows no model family. Each file here is a module of Lingvo's; each folder is our own."""

import re
import sys
from typing import NoReturn

from zoo.core import errors
from zoo.core.system import moved

sys.meta_path.append(moved.Finder())

_LEFT_OUT = re.compile(r'quant|prun|tpu|gshard|gpipe|xla_|recurrent|rnn_|builder|^ops$|^attention$')


def __getattr__(name: str) -> NoReturn:
  if _LEFT_OUT.search(name):
    raise ModuleNotFoundError(
      f"Lingvo's core.{name} is not part of paramzoo. See {errors.PORTING_PAGE}."
    )
  raise AttributeError(f'module {__name__!r} has no attribute {name!r}')
