"""Module names whose files are elsewhere. Imports and stored class names use these names."""

import importlib
import importlib.abc
import importlib.machinery
import re
import sys
import types
from collections.abc import Sequence

from zoo.core.system import lingvo_names

_ONLY_FOR_PORTING = (
  'base_decoder',
  'beam_search_helper',
  'cluster_factory',
  'datasource',
  'generic_input',
  'model_helper',
  'plot',
  'quant_utils',
  'recurrent',
  'symbolic',
  'tokenizers',
)
# The public name, and where the file is.
MODULES = {
  'zoo.core.lora': 'zoo.core.nn.lora',
  'zoo.core.process': 'zoo.core.system.process',
  'zoo.core.token_metrics': 'zoo.core.nn.token_metrics',
  **{f'zoo.core.{name}': f'{lingvo_names.PACKAGE}.{name}' for name in _ONLY_FOR_PORTING},
}
# Lingvo's modules that import, as its task packages do so unasked, and refuse to be used.
_LEFT_OUT = re.compile(
  r'zoo\.core\.(ops(\.\w+)?|(gshard|tpu|pruning|program)(_\w+)?|(layers_with_)?gpipe|insertion)'
)


def ReleasedName(module: str) -> str:
  """The name under which the classes of a module are stored."""
  return next((released for released, now in MODULES.items() if now == module), module)


class Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
  """Makes an import of such a name give the module itself, not a copy."""

  def find_spec(
    self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
  ) -> importlib.machinery.ModuleSpec | None:
    if name in MODULES or _LEFT_OUT.fullmatch(name):
      return importlib.machinery.ModuleSpec(name, self, is_package=name == 'zoo.core.ops')
    return None

  def exec_module(self, module: types.ModuleType) -> None:
    if module.__name__ in MODULES:
      sys.modules[module.__name__] = importlib.import_module(MODULES[module.__name__])
    else:
      importlib.import_module(f'{lingvo_names.PACKAGE}.left_out').Fill(module)
