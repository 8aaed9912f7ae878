"""Mesh TensorFlow: `model.ckpt-<step>.*` beside `operative_config.gin`."""

import contextlib
import functools
import pathlib
import re
from typing import Self

from zoo.core import errors
from zoo.core.checkpoints import bundle
from zoo.core.importing import gin
from zoo.core.importing.configs import Config
from zoo.core.importing.engine import Layout
from zoo.core.importing.source import Source
from zoo.core.seq2seq.model import EncoderDecoder
from zoo.tasks.t5 import names, rules
from zoo.tasks.t5.formats import base, sizes
from zoo.tasks.t5.recipes import Shape

_CONFIG = 'operative_config.gin'
_STACKS = ('encoder', 'decoder')
_IGNORED = (
  r'.*_slot_(v|vr|vc|m)',
  r'.*/adam_[mv]',
  r'decoder/block_000/layer_001/EncDecAttention/relative_attention_bias',  # Made but never read.
)
# The options that give a field of `Shape`.
_FIELDS = {
  'Unitransformer.d_model': 'model_dim',
  'Unitransformer.shared_embedding_and_softmax_weights': 'tied',
  'DenseReluDense.hidden_size': 'hidden_dim',
  'DenseReluDense.activation': 'activation',
  'SelfAttention.num_heads': 'num_heads',
  'SelfAttention.key_value_size': 'dim_per_head',
  'SelfAttention.relative_attention_num_buckets': 'num_buckets',
  'make_layer_stack.num_layers': 'num_layers',
  'sublayer_rms_norm.epsilon': 'epsilon',
  'LayerStack.norm_epsilon': 'epsilon',
}
# The values that we implement of the other options that change what a model computes.
_IMPLEMENTED: dict[str, list[gin.Literal]] = {
  'run.model_type': ['bitransformer'],
  'unit_scaling_convention.value': [False],
  'get_vocab_embedding_cls.cls': ['@VocabEmbedding'],
  'Bitransformer.shared_embedding': [True],
  'DenseReluDense.use_bias': [False],
  'EncDecAttention.relative_attention_type': [None],
  'LayerStack.sublayers_initial': [['@dropout']],
  'LayerStack.sublayers_per_layer': [['@rms_norm', '@call_layer', '@dropout', '@residual']],
  'LayerStack.sublayers_final': [['@rms_norm', '@dropout']],
  'make_layer_stack.block_scope': [True],
  'make_layer_stack.layers': [
    ['@SelfAttention', '@DenseReluDense'],
    ['@SelfAttention', '@EncDecAttention', '@DenseReluDense'],
  ],
  'SelfAttention.attention_func': [None],
  'SelfAttention.attention_kwargs': [None, {}],
  'SelfAttention.combine_dims': [True],
  'SelfAttention.fold_scaling_into_initializer': [True],
  'SelfAttention.keep_query_heads_dims': [False],
  'SelfAttention.num_memory_heads': [0],
  'SelfAttention.relative_attention_type': ['bias', 'bias_shared'],
  'SelfAttention.shared_kv': [False],
  'SelfAttention.use_hyperprompt': [False],
  'Unitransformer.ensemble': [None],
  'Unitransformer.input_full_attention': [False],
  'Unitransformer.positional_embedding': [False],
  'Unitransformer.sinusoid_positional_embedding': [False],
  'VocabEmbedding.scale_variable_like_classifier_weights': [False],
}
# An option that we do not know is refused if it belongs to the model, unless it serves training.
_MODEL_PARTS = {option.partition('.')[0] for option in _FIELDS | _IMPLEMENTED} - {'run'}
_HARMLESS = re.compile(
  r'.*dropout_rate|hyperprompt_.*|loss_.*|z_loss.*|label_smoothing|max_length|name|recompute_grads'
  r'|vocab_divisor'
)
_SUBLAYER_PREFIX = re.compile(r'(?<=^@)sublayer_(legacy_)?(final_)?')


class Mesh(base.TrainingCheckpoint):
  """The newest checkpoint of a folder, or the one whose prefix is given."""

  SQUARE_ROW_AXIS = 0

  def __init__(self, index: pathlib.Path) -> None:
    self._prefix = index.with_suffix('')
    self.name, self.folders = str(self._prefix), [index.parent]

  @classmethod
  def Find(cls, source: Source) -> Self | None:
    if source.path is None:
      return None
    indexes = [source.path] if source.path.suffix == '.index' else source.path.glob('*.index')
    if not (index := max(indexes, key=base.StepInName, default=None)):
      return None
    found = cls(index)
    if found._Nearby(_CONFIG):
      return found
    with contextlib.suppress(bundle.DamagedError):
      if any(name.startswith('encoder/block_000/') for name in found._reader.shapes):
        return found
    return None

  @functools.cached_property
  def _reader(self) -> bundle.Reader:
    return bundle.Reader(self._prefix)

  def Shape(self) -> Shape:
    path = self._Nearby(_CONFIG)
    if path is None:
      raise errors.NotFoundError(
        f'{self.folders[0]} has no {_CONFIG}, and the tensors alone do not tell what the model '
        'computes. Copy it from where the checkpoint came.'
      )
    bound, shared_bias = gin.Config(path), names.HasSharedBias(self._reader.shapes)
    options = {
      f'{stack}/{owner}.{param}': bound.Get(owner, param, stack)
      for stack in _STACKS
      for owner, param in (option.split('.') for option in _FIELDS)
    }
    config = Config(options, f'The Mesh TensorFlow checkpoint {self.name}')
    for binding in bound.bindings:
      if _IsAlien(bound, binding):
        config.Refuse(f'{binding} is not implemented')
    renamed = {}
    for name, shape in self._reader.shapes.items():
      with contextlib.suppress(errors.BadValueError):  # The engine reports it, with the rest.
        renamed[names.MeshToT5x(name, shared_bias)] = shape
    seen = sizes.FromTensors(renamed, config)
    encoder, decoder = (
      sizes.FromConfig(config, {f'{stack}/{key}': x for key, x in _FIELDS.items()})
      for stack in _STACKS
    )
    if 'num_layers' in decoder:
      seen['num_decoder_layers'] = decoder.pop('num_layers')
    encoder.pop('tied', None)  # An encoder has no output layer.
    for field, value in encoder.items():
      if decoder.get(field, value) != value:
        config.Refuse(f"the encoder's {field} is {value}, but the decoder's {decoder[field]}")
    config.Check()
    return Shape(**seen | encoder | decoder)

  def Layout(self, model: EncoderDecoder) -> Layout:
    table = rules.Mesh(model)
    if any('/layer_norm/' in name for name in self._reader.shapes):
      table = rules.Renamed(table, names.MeshToFirstRelease)
    return Layout(self._reader, table, _IGNORED)

  def Step(self) -> int:
    return self._reader.step

  def SlotsOf(self, weight: str) -> base.Slots:
    return base.Slots(*(f'{weight}_slot_{slot}' for slot in ('v', 'vr', 'vc', 'm')))


def _IsAlien(config: gin.Config, binding: gin.Binding) -> bool:
  option = f'{binding.owner}.{binding.param}'
  if option not in _IMPLEMENTED:
    known = option in _FIELDS or _HARMLESS.fullmatch(binding.param)
    return binding.owner in _MODEL_PARTS and not known
  value = config.Value(binding)
  if isinstance(value, list | tuple):
    value = [_SUBLAYER_PREFIX.sub('', str(each)) for each in value]
  return value not in _IMPLEMENTED[option]
