"""Traced functions that the cache keeps, so that a later process need not trace them again.

A function runs from the same serialized graph whether it was just traced or read, so both give the
same bits. On a CPU it runs without TensorFlow's graph optimizer, which would take longer than
tracing does and make it no faster.
"""

import functools
import json
import os
import secrets
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, Generic, NamedTuple, TypeVar

import numpy as np
import tensorflow as tf
from tensorflow.core.framework import function_pb2
from tensorflow.python.eager import context, execute

from zoo.core.config import symbols
from zoo.core.graph import products
from zoo.core.nested_map import NestedMap
from zoo.core.system import cache, files, process, progress
from zoo.core.system.json_value import Json

_Result = TypeVar('_Result')
_SWITCH = 'ZOO_STORE_GRAPHS'
PYTHON_OPS = {'PyFunc', 'PyFuncStateless', 'EagerPyFunc'}
_CONTAINERS = {kind.__name__: kind for kind in (dict, NestedMap, list, tuple)}


class Callback:
  """A Python function from one array to another, which a stored graph may call."""

  def __init__(
    self,
    fn: Callable[[np.ndarray], np.ndarray],
    takes: tf.DType,
    gives: tf.DType,
  ) -> None:
    self._gives = gives
    self._holder = tf.function(
      lambda x: tf.numpy_function(fn, [x], gives), [tf.TensorSpec(None, takes)], autograph=False
    )

  def __call__(self, x: tf.Tensor) -> tf.Tensor:
    return tf.raw_ops.PyFunc(input=[x], token=self.token, Tout=[self._gives])[0]

  @functools.cached_property
  def token(self) -> bytes:
    """The name under which TensorFlow knows the function in this process."""
    operations = self._holder.get_concrete_function().graph.get_operations()
    return next(each.get_attr('token') for each in operations if each.type == 'PyFunc')


class Owner(NamedTuple):
  """What a function belongs to.

  Attributes:
    digest: Changes whenever anything that decides the graph may have; None if that is not known.
    variables: All that the function may use, by names that mean the same in any process.
    callbacks: Likewise.
  """

  digest: str | None
  variables: Mapping[str, tf.Variable]
  callbacks: Mapping[str, Callback]


NOBODY = Owner(None, {}, {})


class _NotStorableError(Exception):
  """The graph depends on something that only this process has."""


class Function(Generic[_Result]):
  """`fn`, traced for the given nests of TensorSpecs. It is safe to call from several threads.

  Attributes:
    outputs: What it returns, with TensorSpecs in place of tensors.
  """

  def __init__(
    self, fn: Callable[..., _Result], specs: Sequence[Any], owner: Owner, name: str
  ) -> None:
    """`name` tells it from the other functions of its owner."""
    self._specs, self._config = list(specs), _Config()

    def Trace() -> bytes:
      self._Trace(fn)
      return self._Serialized(owner, key)

    key = files.Digest(name, owner.digest or '', repr(self._specs), _Environment())
    try:
      if owner.digest is None or os.environ.get(_SWITCH) == '0':
        self._Trace(fn)
      else:
        self._Read(cache.Remembered('graphs', key, Trace), owner, key)
    except _NotStorableError:
      pass  # It runs as it was traced.

  def __call__(self, *args: Any) -> _Result:
    """The arguments are nests of tensors that fit the specs."""
    inputs = [*(x for x in tf.nest.flatten(args) if x is not None), *self._captures]
    leaves = tf.nest.flatten(self.outputs, expand_composites=True)
    count = sum(each is not None for each in leaves)
    attrs = ('executor_type', '', 'config_proto', self._config)
    results = iter(execute.execute(self._name, count, inputs, attrs, context.context()) or ())
    filled = [None if each is None else next(results) for each in leaves]
    return tf.nest.pack_sequence_as(self.outputs, filled, expand_composites=True)

  @progress.Doing('Tracing the model')
  def _Trace(self, fn: Callable[..., _Result]) -> None:
    with process.WithoutCollecting():
      traced = tf.function(fn, autograph=False).get_concrete_function(*self._specs)
    traced.add_to_graph()
    self._keep: Any = traced
    self._name, self._captures = traced.name, list(traced.captured_inputs)
    self.outputs = tf.nest.map_structure(
      lambda x: None if x is None else tf.type_spec_from_value(x), traced.structured_outputs
    )

  def _Serialized(self, owner: Owner, key: str) -> bytes:
    names = {id(variable.handle): name for name, variable in owner.variables.items()}
    if not all(id(each) in names for each in self._captures):
      raise _NotStorableError
    library = _LibraryOf(self._name.decode(), prefix=f'f{key}')
    _SwapTokens(library, {each.token: name.encode() for name, each in owner.callbacks.items()})
    header = [[names[id(each)] for each in self._captures], _ToJson(self.outputs)]
    return json.dumps(header).encode() + b'\n' + library.SerializeToString()

  def _Read(self, content: bytes, owner: Owner, key: str) -> None:
    header, _, serialized = content.partition(b'\n')
    captured, outputs = json.loads(header)
    # Each copy gets names of its own, as it may have its own callbacks and lifetime.
    serialized = serialized.replace(key.encode(), secrets.token_hex(len(key) // 2).encode())
    library = function_pb2.FunctionDefLibrary.FromString(serialized)
    _SwapTokens(library, {name.encode(): each.token for name, each in owner.callbacks.items()})
    names = [function.signature.name for function in library.function]
    for function in reversed(library.function):
      context.context().add_function_def(function)
    weakref.finalize(self, _Remove, names).atexit = False
    self._name, self._keep, self.outputs = names[0].encode(), owner, _FromJson(outputs)
    self._captures = [owner.variables[name].handle for name in captured]


def _Environment() -> str:
  """What decides a graph, apart from the model."""
  devices = [device.name for device in tf.config.list_logical_devices()]
  seed = tf.compat.v1.random.get_seed(0)
  return repr([tf.__version__, devices, seed, process.HasNativeBfloat16()])


def _Config() -> bytes:
  config = tf.compat.v1.ConfigProto.FromString(
    context.context().function_call_options.config_proto_serialized
  )
  if not products.HasGpu():
    config.graph_options.rewrite_options.disable_meta_optimizer = True
  return config.SerializeToString()


def _LibraryOf(name: str, prefix: str) -> function_pb2.FunctionDefLibrary:
  """A function and then all that it calls, under names that no other function has."""
  library, pending = function_pb2.FunctionDefLibrary(), []
  renamed: dict[str, str] = {}

  def Renamed(old: str) -> str:
    if old not in renamed:
      renamed[old] = f'{prefix}_{len(renamed)}'
      pending.append(old)
    return renamed[old]

  Renamed(name)
  for old in pending:  # It grows as calls are found.
    function = library.function.add()
    function.CopyFrom(context.context().get_function_def(old))
    function.signature.name = renamed[old]
    for node in function.node_def:
      for called in _FunctionsOf(node):
        called.name = Renamed(called.name)
  return library


def _FunctionsOf(node: tf.compat.v1.NodeDef) -> Iterator[tf.compat.v1.NameAttrList]:
  for value in node.attr.values():
    kind = value.WhichOneof('value')
    yield from [value.func] if kind == 'func' else value.list.func if kind == 'list' else ()


def _SwapTokens(library: function_pb2.FunctionDefLibrary, tokens: Mapping[bytes, bytes]) -> None:
  for node in (node for function in library.function for node in function.node_def):
    if node.op in PYTHON_OPS:
      if node.attr['token'].s not in tokens:
        raise _NotStorableError
      node.attr['token'].s = tokens[node.attr['token'].s]


def _Remove(names: Sequence[str]) -> None:
  for name in names:
    context.context().remove_function(name)


def _ToJson(nest: Any) -> Json:
  if nest is None:
    return None
  if isinstance(nest, tf.TensorSpec):
    return ['tensor', nest.dtype.name, None if nest.shape.rank is None else nest.shape.as_list()]
  if type(nest) in (list, tuple):
    return [type(nest).__name__, list(map(_ToJson, nest))]
  if isinstance(nest, tuple) and type(nest).__module__.startswith('zoo.'):
    return ['fields', symbols.Name(type(nest)), list(map(_ToJson, nest))]
  if type(nest) in (dict, NestedMap) and all(isinstance(key, str) for key in nest):
    return [type(nest).__name__, {key: _ToJson(value) for key, value in nest.items()}]
  raise _NotStorableError


def _FromJson(data: Json) -> Any:
  match data:
    case ['tensor', str(dtype), shape]:
      return tf.TensorSpec(shape, dtype)
    case ['fields', str(name), list(items)]:
      return symbols.Resolve(name, may_import=False)(*map(_FromJson, items))
    case [str(kind), dict(items)]:
      return _CONTAINERS[kind]({key: _FromJson(value) for key, value in items.items()})
    case [str(kind), list(items)]:
      return _CONTAINERS[kind](map(_FromJson, items))
  return None
