"""Turning a traced function into a LiteRT model that has only built-in ops."""

import pathlib
import re
import tempfile
from collections.abc import Sequence

import tensorflow as tf
from tensorflow.core.framework import function_pb2, node_def_pb2
from tensorflow.core.protobuf import saved_model_pb2
from tensorflow.lite.python.convert_phase import ConverterError

from zoo.core import errors

_LACKING_OPS = re.compile(r'^(?:TF Select|Custom) ops: (.+)$', re.MULTILINE)


def Convert(
  traced: tf.types.experimental.ConcreteFunction, variables: Sequence[tf.Variable], int8: bool
) -> bytes:
  """Returns the content of a `.tflite` file.

  Args:
    traced: Its one signature.
    variables: Those that the function reads.
    int8: Stores the weights in 8 bits. The inputs of each product are then rounded as it runs.
  """
  root = tf.Module()
  root.weights = list(variables)
  with tempfile.TemporaryDirectory() as folder:
    options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
    tf.saved_model.save(root, folder, traced, options)
    _Simplify(pathlib.Path(folder, 'saved_model.pb'))
    converter = tf.lite.TFLiteConverter.from_saved_model(folder)
    converter.target_spec.supported_ops = [tf.lite.OpsSet.TFLITE_BUILTINS]
    converter.optimizations = [tf.lite.Optimize.DEFAULT] if int8 else []
    try:
      return converter.convert()
    except ConverterError as error:
      lacking = ', '.join(dict.fromkeys(_LACKING_OPS.findall(str(error))))
      cause = f'has no built-in op for {lacking}' if lacking else f'fails: {error!s:.500}'
      raise errors.NotSupportedError(
        f'For this model, the converter of LiteRT {cause}. A SavedModel can hold it: leave out '
        '--format.'
      ) from None


def _Simplify(graph: pathlib.Path) -> None:
  """Rewrites the everyday ops that the converter takes only where it knows their inputs' sizes."""
  model = saved_model_pb2.SavedModel.FromString(graph.read_bytes())
  for function in model.meta_graphs[0].graph_def.library.function:
    nodes = {node.name: node for node in function.node_def}
    for node in nodes.values():
      if node.op == 'EnsureShape':
        node.op = 'Identity'
        del node.attr['shape']
      elif node.op == 'StridedSlice' and 'new_axis_mask' in node.attr:
        begin = nodes[node.input[1].partition(':')[0]]
        _ExpandFirst(function, node, begin.attr['_output_shapes'].list.shape[0].dim[0].size)
  graph.write_bytes(model.SerializeToString())


def _ExpandFirst(
  function: function_pb2.FunctionDef, node: node_def_pb2.NodeDef, num_indices: int
) -> None:
  """Turns a slice such as `x[:, None, 1:]` into `tf.expand_dims(x, 1)[:, :, 1:]`."""
  mask = node.attr['new_axis_mask'].i
  ellipsis = node.attr['ellipsis_mask'].i if 'ellipsis_mask' in node.attr else 0
  new = [i for i in range(num_indices) if mask >> i & 1]
  from_start = [i for i in new if not ellipsis or 1 << i < ellipsis]
  from_end = [i - num_indices for i in reversed(new) if i not in from_start]
  for i, axis in enumerate([*from_start, *from_end]):
    constant = function.node_def.add(name=f'{node.name}/axis_{i}', op='Const')
    constant.attr['dtype'].type = tf.int32.as_datatype_enum
    constant.attr['value'].tensor.CopyFrom(tf.make_tensor_proto(axis, tf.int32))
    inputs = [node.input[0], f'{constant.name}:output:0']
    expanded = function.node_def.add(name=f'{node.name}/new_{i}', op='ExpandDims', input=inputs)
    expanded.attr['T'].CopyFrom(node.attr['T'])
    expanded.attr['Tdim'].type = tf.int32.as_datatype_enum
    node.input[0] = f'{expanded.name}:output:0'
  node.attr['new_axis_mask'].i = 0
  node.attr['begin_mask'].i |= mask
  node.attr['end_mask'].i |= mask
