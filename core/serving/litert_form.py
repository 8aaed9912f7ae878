"""What a task declares in order to be exported to LiteRT."""

import pathlib
from collections.abc import Callable, Mapping, Sequence

import attrs
import tensorflow as tf

from zoo.core import data
from zoo.core.nested_map import NestedMap
from zoo.core.serving.example_script import Call
from zoo.core.system.json_value import Json


def _Joined(record: data.Record, path: pathlib.Path) -> str:
  return '\t'.join(record.fields)


@attrs.frozen
class LiteRtForm:
  """A task as one function on arrays with a batch of 1, and the example that feeds it.

  Attributes:
    inputs: The function's arguments, with their names.
    function: Maps them to the named outputs.
    answerer: What the example makes, to map a line of input to a line of output.
    settings: What the example finds in `settings.json`.
    as_line: Gives the line for a made-up record. It may save the record's content at the path.
  """

  inputs: Sequence[tf.TensorSpec]
  function: Callable[..., Mapping[str, tf.Tensor]]
  answerer: Call
  settings: Mapping[str, Json]
  as_line: Callable[[data.Record, pathlib.Path], str] = _Joined


def IdsSpec(name: str) -> tf.TensorSpec:
  return tf.TensorSpec([1, None], tf.int32, name)


def Unpadded(ids: tf.Tensor) -> NestedMap:
  """`ids` and their `paddings`, which a batch of 1 does not need as an input."""
  return NestedMap(ids=ids, paddings=tf.zeros(tf.shape(ids)))
