"""Released module names whose files have moved. Imports and stored class names still use them."""

import importlib
import importlib.abc
import importlib.machinery
import sys
import types
from collections.abc import Sequence

# The released name, and where the file is now.
MODULES = {
  'zoo.core.lora': 'zoo.core.nn.lora',
  'zoo.core.process': 'zoo.core.system.process',
  'zoo.core.token_metrics': 'zoo.core.nn.token_metrics',
}


def ReleasedName(module: str) -> str:
  """The name under which the classes of a module are stored."""
  return next((released for released, now in MODULES.items() if now == module), module)


class Finder(importlib.abc.MetaPathFinder, importlib.abc.Loader):
  """Makes an import of a released name give the module itself, not a copy."""

  def find_spec(
    self, name: str, path: Sequence[str] | None, target: types.ModuleType | None = None
  ) -> importlib.machinery.ModuleSpec | None:
    return importlib.machinery.ModuleSpec(name, self) if name in MODULES else None

  def exec_module(self, module: types.ModuleType) -> None:
    sys.modules[module.__name__] = importlib.import_module(MODULES[module.__name__])
