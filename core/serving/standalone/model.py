"""Loading an exported model, and answering the command line."""

import json
import pathlib
import sys
from collections.abc import Callable

import numpy as np
from ai_edge_litert.interpreter import Interpreter

FOLDER = pathlib.Path(__file__).parent


class InputError(ValueError):
  """An input that the model cannot answer."""


class Model:
  """The `model.tflite` beside this file, with its `settings.json`."""

  def __init__(self) -> None:
    self.settings = json.loads((FOLDER / 'settings.json').read_bytes())
    self._interpreter = Interpreter(model_path=str(FOLDER / 'model.tflite'))
    self._runner = self._interpreter.get_signature_runner()

  def Run(self, **inputs: np.ndarray) -> dict[str, np.ndarray]:
    """Maps the arrays of one input to those of its output. The model has a batch axis of 1."""
    outputs = self._runner(**{name: array[None] for name, array in inputs.items()})
    return {name: array[0] for name, array in outputs.items()}


def Main(answer: Callable[[str], str]) -> None:
  """Prints a line for each argument or, if there is none, for each line of standard input."""
  lines = sys.argv[1:] or (line.decode('utf-8-sig').rstrip('\r\n') for line in sys.stdin.buffer)
  try:
    for line in lines:
      text = answer(line).replace('\n', ' ') if line.strip() else ''
      sys.stdout.buffer.write(f'{text}\n'.encode())
      sys.stdout.flush()
  except (InputError, OSError, UnicodeError) as error:
    sys.exit(f'Error: {error}')
