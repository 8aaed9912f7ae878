"""The names of Lingvo's `compat` that TensorFlow 2 lacks, or gives another meaning."""

import contextlib
import types
from collections.abc import Callable, Sequence
from typing import NoReturn

import tensorflow as tf

from zoo.core import base_layer, errors
from zoo.core.graph import shapes, step_context
from zoo.core.nn import reports
from zoo.core.porting import seeding, sessions, summary_utils

_v1 = tf.compat.v1


def _Where(
  condition: shapes.TensorLike,
  x: shapes.TensorLike | None = None,
  y: shapes.TensorLike | None = None,
  name: str | None = None,
) -> tf.Tensor:
  """A vector of conditions picks rows, where TF1 allows that. Anything else broadcasts."""
  if x is not None and y is not None:
    condition = tf.convert_to_tensor(condition)
    one, other = (tf.convert_to_tensor(each).shape for each in (x, y))
    has_rows = condition.shape.rank == 1 and (one.rank or 0) > 1 and one.is_compatible_with(other)
    if has_rows and condition.shape.is_compatible_with(one[:1]):
      condition = tf.reshape(condition, [-1] + [1] * (one.rank - 1))
  return tf.where(condition, x, y, name)


def _WhileLoop(*args: object, **kwargs: object) -> tf.Tensor | Sequence[tf.Tensor]:
  """TF1's, which returns a single loop variable bare. TF2's order of arguments works too."""
  if len(args) > 7 and not isinstance(args[7], str | None):
    kwargs |= dict(zip(('maximum_iterations', 'name'), args[7:], strict=False))
    args = args[:7]
  return _v1.while_loop(*args, **kwargs)


class _Pieces(tf.SparseTensor):
  """TF1's sparse result of a split, which also has the methods of TF2's ragged one."""

  def __getattr__(self, name: str) -> object:
    if name.startswith('_'):
      raise AttributeError(name)
    return getattr(tf.RaggedTensor.from_sparse(self), name)

  def __getitem__(self, index: int | slice) -> tf.Tensor:
    return tf.RaggedTensor.from_sparse(self)[index]


def _Split(
  input: shapes.TensorLike | None = None, *args: object, **kwargs: object
) -> tf.Tensor | tf.SparseTensor | tf.RaggedTensor:
  """TF1's for a vector. For a scalar, TF2's vector, with the fields of TF1's sparse row."""
  texts = kwargs.pop('source', input)
  is_ragged = 'RaggedTensor' in (kwargs.get('result_type'), *args[2:3])
  if not isinstance(texts, tf.RaggedTensor):
    texts = tf.convert_to_tensor(texts, tf.string)
  if is_ragged or texts.shape.rank not in (0, 1, None):
    return _v1.strings.split(texts, *args[:2], **(kwargs | {'result_type': 'RaggedTensor'}))
  sparse = _v1.strings.split(texts, *args, **kwargs)
  fields = {name: getattr(sparse, name) for name in ('indices', 'values', 'dense_shape')}
  if texts.shape.rank != 0:
    return _Pieces(**fields)
  vector = tf.identity(sparse.values)
  for name, value in fields.items():
    setattr(vector, name, value)
  return vector


class _VariableScope(str):
  """A scope for `_child_variable_scope_override`, which is the one place that takes it."""

  def __enter__(self) -> NoReturn:
    raise errors.NotSupportedError(
      "`with tf.variable_scope` is left out: a variable's name comes from its layers' names. "
      'To change it, override _child_variable_scope_override.'
    )

  def __exit__(self, *error: object) -> None:
    """It is never entered."""


class _ReusedScope(_VariableScope, base_layer.SharedScope):
  """One whose variables of the same name are shared."""


def _Scope(name_or_scope: str, reuse: object = None) -> str:
  return _ReusedScope(name_or_scope) if reuse else _VariableScope(name_or_scope)


def _IsInGraph() -> bool:
  return not _v1.executing_eagerly_outside_functions()


def _OrInGraph(eager: Callable[..., object], name: str) -> Callable[..., object]:
  """`eager`, except within a user's own `tf.Graph`, where TF1's function is right."""
  return lambda *args, **kwargs: (getattr(_v1, name) if _IsInGraph() else eager)(*args, **kwargs)


def _Session(*args: object, **kwargs: object) -> tf.compat.v1.Session:
  if not (_IsInGraph() or kwargs.get('graph')):
    raise errors.NotSupportedError(
      f'tf.Session needs a tf.Graph of its own: layers run eagerly. See {errors.PORTING_PAGE}.'
    )
  return _v1.Session(*args, **kwargs)


def _Summary(name: str, lingvos: Callable[[str, tf.Tensor], None]) -> Callable[..., object]:
  """TF1's call, which has no step, reports to the trainer unless the user has opened a writer."""

  def Write(tag: str, *args: tf.Tensor, **kwargs: tf.Tensor) -> object:
    has_step = len(args) > 1 or 'step' in kwargs or tf.summary.experimental.get_step() is not None
    if has_step or len(args) != 1:
      return getattr(tf.summary, name)(tag, *args, **kwargs)
    lingvos(tag, args[0])
    return None

  return Write


def _Over(base: types.ModuleType, from_v1: str = '', **own: object) -> types.ModuleType:
  """A module of TensorFlow 2 with some names of its TF1 twin, and some of ours."""
  name = base.__name__.rpartition('.')[2]
  module = types.ModuleType(f'zoo.compat.{name}')
  theirs = {each: getattr(getattr(_v1, name), each) for each in from_v1.split()}
  vars(module).update(theirs, **own, __getattr__=lambda each: getattr(base, each))
  return module


_AS_IN_TF1 = """
AUTO_REUSE Dimension Event HistogramProto Print Summary SummaryMetadata assert_integer
assert_positive assert_scalar assert_type assign assign_add assign_sub ceil check_numerics
convert_to_tensor_or_indexed_slices div executing_eagerly_outside_functions floor_div floordiv
get_default_graph gfile is_finite is_inf is_nan log log1p mod multinomial name_scope
python_io random_normal random_uniform reciprocal resource_loader rsqrt sparse_to_dense
squared_difference string_split to_float to_int32 to_int64 truncated_normal where_v2
"""
_INITIALIZERS = """
global_variables_initializer initialize_all_tables local_variables_initializer tables_initializer
variables_initializer
"""
NAMES = {
  **{name: getattr(_v1, name) for name in _AS_IN_TF1.split()},
  **{name: _OrInGraph(sessions.Nothing, name) for name in _INITIALIZERS.split()},
  'Session': _Session,
  'group': sessions.Group,
  'image': _Over(tf.image, 'resize_bilinear resize_images resize_nearest_neighbor'),
  'io': _Over(tf.io, 'tf_record_iterator'),
  'nn': _Over(tf.nn, 'embedding_lookup embedding_lookup_sparse'),
  'ops': types.SimpleNamespace(colocate_with=lambda *args, **kwargs: contextlib.nullcontext()),
  'placeholder': _OrInGraph(sessions.Placeholder, 'placeholder'),
  'py_func': tf.numpy_function,
  'random': _Over(tf.random, set_seed=seeding.SetSeed),
  'reset_default_graph': lambda: None,
  'set_random_seed': seeding.SetSeed,
  'strings': _Over(tf.strings, 'reduce_join', split=_Split),
  'summary': _Over(
    tf.summary,
    'Summary',
    scalar=_Summary('scalar', reports.AddSummary),
    histogram=_Summary('histogram', summary_utils.histogram),
  ),
  'test': _Over(tf.test, 'get_temp_dir mock'),
  'train': _Over(
    tf.train,
    'NewCheckpointReader summary_iterator',
    get_global_step=step_context.GetOrCreateGlobalStepVar,
    get_or_create_global_step=step_context.GetOrCreateGlobalStepVar,
  ),
  'variable_scope': _Scope,
  'where': _Where,
  'while_loop': _WhileLoop,
  'while_loop_v2': tf.while_loop,
}
LEFT_OUT = frozenset(
  """
  GraphKeys InteractiveSession add_to_collection all_variables get_collection get_variable
  get_variable_scope global_variables placeholder_with_default tpu trainable_variables
  """.split()  # noqa: SIM905
)
