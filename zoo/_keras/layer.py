"""`KerasLayer`: one of our layers as a layer of Keras."""

import inspect
import random
from collections.abc import Iterable, Mapping, Sequence
from typing import Self

import keras
import numpy as np
import numpy.typing as npt
import tensorflow as tf

from zoo._keras import blueprint, masks
from zoo._keras.masks import Nest
from zoo.core import base_layer, base_model, codec_task, data, errors, hyperparams, nn
from zoo.core.data import given, notes
from zoo.core.graph import outputs, step_context, weights
from zoo.core.nested_map import NestedMap
from zoo.core.nn import experts, freezing
from zoo.core.system.json_value import Json


@keras.saving.register_keras_serializable('paramzoo')
class KerasLayer(keras.Layer):
  """A layer, or a part of a pretrained model, as a `keras.Layer` that trains and saves.

  Keras tracks the layer's own variables, so `fit` changes the model that it came from. To load a
  `.keras` file that holds one, import this class first.
  """

  def __init__(
    self,
    layer: base_layer.BaseLayer | hyperparams.Params,
    method: str | None = None,
    *,
    trainable: bool = True,
    seed: int | None = None,
    name: str | None = None,
  ) -> None:
    """Wraps a layer.

    Args:
      layer: A layer, such as `task.encoder`, or the params from which to build one.
      method: What a call runs, after `theta`: by default `Encode` for an `nn.Encoder`, and `FProp`
        for any other layer.
      trainable: False freezes all the weights, and keeps the layer in eval mode.
      seed: For dropout, and for the weights of a layer that is built here.
      name: Its name in Keras.
    """
    if (backend := keras.backend.backend()) != 'tensorflow':
      raise errors.NotSupportedError(
        f"KerasLayer computes in TensorFlow, but Keras's backend is {backend}. Set "
        'KERAS_BACKEND=tensorflow before Keras is imported.'
      )
    seed = random.getrandbits(31) if seed is None else seed  # Keras's own seeds come from there.
    layer = _Built(layer, seed)
    super().__init__(name=name, dtype=layer.params.dtype.name)
    self._layer, self._method, self._seed = layer, _CheckedMethod(layer, method), seed
    root = blueprint.Root(layer)
    frozen = freezing.Frozen(root)
    self._by_name = {
      # Given a `tf.Variable`, Keras keeps that very variable.
      key: keras.Variable(
        variable,
        trainable=variable.trainable and key not in frozen,
        autocast=False,
        name=key.removesuffix('/var').replace('/', '.'),
      )
      for key, variable in blueprint.Variables(layer).items()
    }
    start = root.clock.step if isinstance(root, base_model.BaseTask) else 0
    self._step = keras.Variable(np.int64(start), dtype='int64', trainable=False, name='step')
    self.supports_jit = not base_layer.DescendantsOfType(layer, experts.MixtureOfExperts)
    self.trainable, self.built = trainable, True

  def call(
    self,
    inputs: Nest,
    *args: Nest,
    training: bool | None = None,
    mask: Nest = None,
    inputs_mask: Nest = None,
    **kwargs: Nest,
  ) -> Nest:
    """Runs the method.

    Args:
      inputs: The method's first argument after `theta`. A dict is given to it as a `NestedMap`.
      *args: Its further arguments, such as `paddings`.
      training: Whether to apply dropout and to update moving averages.
      mask: A [B, T] mask of the real positions, which stands in for `paddings`.
      inputs_mask: Where Keras puts the mask of `inputs` if a call has further tensors.
      **kwargs: Its further arguments, by name.

    Returns:
      The method's results without any that are None, and of an `nn.Encoded` only the vectors.
      Those that are [B, T, D] carry a Keras mask.
    """
    mask = next(filter(tf.is_tensor, (mask, inputs_mask)), None)
    is_training = bool(training and self.trainable)
    step, reported = tf.convert_to_tensor(self._step), outputs.Outputs()
    updates: list[tuple[tf.Variable, tf.Tensor]] = []
    replica = tf.distribute.get_replica_context()
    replica_id = tf.cast(replica.replica_id_in_sync_group if replica else 0, tf.int64)
    context = step_context.StepContext(
      do_eval=not is_training,
      step=step,
      seed=tf.stack([self._seed + replica_id * 2**32, step]),
      weights={key: variable.value for key, variable in self._by_name.items()},
      outputs=reported,
      updates=updates,
    )
    method = getattr(self._layer, self._method)
    with step_context.Use(context):
      call = inspect.signature(method).bind_partial(
        self._layer.theta,
        *map(NestedMap.FromNestedDict, (inputs, *args)),
        **{key: NestedMap.FromNestedDict(value) for key, value in kwargs.items()},
      )
      masks.FillPaddings(self._layer, call, mask)
      results = method(*call.args, **call.kwargs)
    if (loss := reported.TakeAuxLoss()) is not None:
      self.add_loss(loss)
    if is_training:
      self._step.assign_add(1)
      for variable, delta in updates:
        reported.RequireReachable(delta, f'The update of {weights.Name(variable)}')
        mean = replica.all_reduce('MEAN', delta) if tf.distribute.has_strategy() else delta
        self._by_name[weights.Name(variable)].assign_add(mean)
    return masks.Masked(self._layer, results, call, mask)

  def compute_mask(self, inputs: Nest, previous_mask: Nest) -> None:
    """Returns None: `call` puts the masks on its results, since a layer may change the length."""

  def Preprocess(self, inputs: Iterable[npt.ArrayLike]) -> dict[str, np.ndarray]:
    """Makes a batch as the task that the layer is a part of does, also after `load_model`.

    Args:
      inputs: What `zoo.Predictor` takes: texts, pairs of texts, pictures or recordings.

    Returns:
      The fields of the task's batch, with one row for each input. For BERT they include [B, T]
      `ids`, `paddings` and `segment_ids`, where T is the length of the longest.
    """
    task = blueprint.Root(self._layer)
    if not isinstance(task, codec_task.CodecTask):
      raise errors.NotSupportedError(
        f'{self._layer.path} is not a part of a task that reads raw input, so it has no tokenizer.'
      )
    return _Batch(task.codec, given.Records(inputs, task.codec)).ToNestedDict()

  def get_config(self) -> dict[str, Json]:
    """Returns all that `from_config` needs, including the tokenizer."""
    return {
      'layer': blueprint.Of(self._layer)._asdict(),
      'method': self._method,
      'trainable': self.trainable,
      'seed': self._seed,
      'name': self.name,
    }

  @classmethod
  def from_config(cls, config: Mapping[str, Json]) -> Self:
    """Builds the layer again, with random weights. It does not need the pretrained source."""
    layer = blueprint.Build(blueprint.Blueprint(**config['layer']))  # type: ignore[arg-type]
    return cls(**{**config, 'layer': layer})  # type: ignore[arg-type]


def _Built(layer: base_layer.BaseLayer | hyperparams.Params, seed: int) -> base_layer.BaseLayer:
  if isinstance(layer, base_layer.BaseLayer):
    return layer
  if not base_layer.IsLayerParams(layer):
    raise TypeError(
      f'KerasLayer takes a layer or its params, not {layer!r:.80}. For a pretrained encoder, give '
      'zoo.pretrained.Load(name).encoder.'
    )
  if getattr(layer, 'pretrained', None) is not None:
    raise errors.BadValueError(
      'These params would give random weights, not pretrained ones. Use zoo.pretrained.Load.'
    )
  named = layer.Copy().Set(name=layer.name or 'layer')
  return named.Instantiate(variable_factory=weights.RandomValues(seed))


def _CheckedMethod(layer: base_layer.BaseLayer, name: str | None) -> str:
  """The name of the method to run, once it is clear that Keras can run it."""
  for each in base_layer.Descendants(layer):
    if base_layer.Overrides(each, base_layer.BaseLayer, 'PostTrainingStepUpdate'):
      raise errors.NotSupportedError(
        f'{each.path} defines PostTrainingStepUpdate, which Keras would never call.'
      )
  known = [
    key
    for key, member in inspect.getmembers(type(layer), inspect.isfunction)
    if key[0] != '_' and list(inspect.signature(member).parameters)[1:2] == ['theta']
  ]
  if name is None and isinstance(layer, base_model.BaseTask):
    raise errors.BadValueError(
      f'{layer.path} is a whole task. Wrap a part, such as its encoder, or name a method: '
      f'{", ".join(known)}.'
    )
  name = name or ('Encode' if isinstance(layer, nn.Encoder) else 'FProp')
  if name not in known:
    raise errors.BadValueError(
      f'{type(layer).__name__} has no method {name} that takes theta. {errors.Suggest(name, known)}'
    )
  return name


def _Batch(codec: data.Codec, records: Sequence[data.Record]) -> NestedMap:
  """One row for each record, since the user's labels must line up with them."""
  if not records:
    raise errors.BadValueError('Give at least one input.')
  for record in records:
    if record.is_blank:
      raise errors.BadValueError(f'{record.place}, is blank. Remove it.')
  with notes.Collecting({}) as noted:
    encoded = codec._EncodeForLayers(records)
  notes.Log({what: tally for what, tally in noted.items() if tally.warn})
  rows: list[data.Example] = []
  for record, examples in zip(records, encoded, strict=True):
    if isinstance(examples, data.Dropped) or len(examples) != 1:
      raise errors.BadValueError(f'{record.place}, is empty or too long for one row. Change it.')
    rows += examples
  return codec.Collate(rows, None)
