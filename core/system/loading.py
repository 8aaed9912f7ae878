"""How the trainer imports TensorFlow: quietly, and as fast as it can."""

import contextlib
import gc
import importlib
import sys
import types
from collections.abc import Iterator

from zoo.core.system import process, progress

# TensorFlow imports this if it can. Only `KerasLayer` and `tf.keras` need it, and import it.
_KERAS = 'keras.src.optimizers'
_OBJECTS_BETWEEN_COLLECTIONS = 50_000  # Building a model makes millions, and few are garbage.


def Import(module: str) -> types.ModuleType:
  """Imports a module that needs TensorFlow."""
  if 'tensorflow' in sys.modules:
    return importlib.import_module(module)
  with progress.Doing('Loading TensorFlow'), process.Silenced(), process.WithoutCollecting():
    with _Hidden(_KERAS):
      importlib.import_module('tensorflow')
    found = importlib.import_module(module)
    gc.freeze()
  gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
  return found


@contextlib.contextmanager
def _Hidden(module: str) -> Iterator[None]:
  """Within this context, an import of the module fails."""
  sys.modules[module] = None  # type: ignore[assignment]
  try:
    yield
  finally:
    del sys.modules[module]
