"""Small T5 checkpoints in each format, and T5 in NumPy. Nothing here uses the importer's tables."""

import io
import json
import math
import pathlib
import zlib

import msgpack
import numpy as np
import safetensors.numpy
import sentencepiece
import tensorflow as tf
import tensorstore

from zoo.core.graph import step_context
from zoo.core.nested_map import NestedMap
from zoo.tasks.t5 import names

RECORDED = json.loads((pathlib.Path(__file__).parent / 'transformers.json').read_bytes())
SENTENCES = [
  f'the {animal} {verb} {place}'
  for animal in ('dog', 'cat', 'bird', 'horse')
  for verb in ('runs', 'sits', 'sleeps')
  for place in ('here', 'there', 'at home')
]
GIN = """
import mesh_tensorflow.transformer.transformer
# Macros:
d_model = 12
decoder/Unitransformer.d_model = %d_model
encoder/Unitransformer.d_model = %d_model
decoder/Unitransformer.shared_embedding_and_softmax_weights = {tied}
DenseReluDense.activation = {activation}
DenseReluDense.hidden_size = 20
SelfAttention.num_heads = 3
SelfAttention.key_value_size = 4
make_layer_stack.num_layers = 2
encoder/make_layer_stack.layers = \\
    [@mesh_tensorflow.transformer.transformer_layers.SelfAttention,
     @mesh_tensorflow.transformer.transformer_layers.DenseReluDense]
run.train_steps = 7
"""


def Drawn(shapes):
  """Weights that follow from their names, as in benchmarks/reference/t5_transformers.py."""
  return {
    name: np.float32(
      np.random.RandomState(zlib.crc32(name.encode())).normal(0, 0.4, shape)
      + (1 if len(shape) == 1 else 0)
    )
    for name, shape in shapes.items()
  }


def _Sublayers(encoder_depth=2, decoder_depth=2):
  for stack, depth in (('encoder', encoder_depth), ('decoder', decoder_depth)):
    cross = ['EncDecAttention'] if stack == 'decoder' else []
    kinds = ['SelfAttention', *cross, 'DenseReluDense']
    yield from ((stack, i, j, kind) for i in range(depth) for j, kind in enumerate(kinds))


def MeshWeights(gated=False, shared_bias=True, vocab_size=40):
  """Attention's matrices are square, so only logits can tell them apart."""
  shapes = {'shared/embedding': (vocab_size, 12)}
  shapes |= {'decoder/logits/kernel': (12, vocab_size)} if gated else {}
  for stack, i, j, kind in _Sublayers():
    layer = f'{stack}/block_{i:03d}/layer_{j:03d}'
    shapes[f'{layer}/rms_norm/scale'] = shapes[f'{stack}/rms_norm/scale'] = (12,)
    if kind == 'DenseReluDense':
      shapes[f'{layer}/{kind}/wo/kernel'] = (20, 12)
      shapes |= {f'{layer}/{kind}/{w}/kernel': (12, 20) for w in _Inputs(gated)}
    else:
      shapes |= {f'{layer}/{kind}/{w}': (12, 12) for w in 'qkvo'}
    if j == 0 and (i == 0 or not shared_bias):
      shapes[f'{layer}/{kind}/relative_attention_bias'] = (3, 32)
  return Drawn(shapes)


def HuggingFaceWeights(config, untied):
  shapes = dict.fromkeys(
    ['shared.weight', *['lm_head.weight'] * untied], (config['vocab_size'], 12)
  )
  for stack, i, j, kind in _Sublayers(config['num_layers'], config['num_decoder_layers']):
    layer = f'{stack}.block.{i}.layer.{j}'
    shapes[f'{layer}.layer_norm.weight'] = shapes[f'{stack}.final_layer_norm.weight'] = (12,)
    if kind == 'DenseReluDense':
      shapes[f'{layer}.{kind}.wo.weight'] = (12, 20)
      shapes |= {f'{layer}.{kind}.{w}.weight': (20, 12) for w in _Inputs(config['is_gated_act'])}
    else:
      shapes |= {f'{layer}.{kind}.{w}.weight': (12, 12) for w in 'qkvo'}
    if i == j == 0:
      buckets = config['relative_attention_num_buckets']
      shapes[f'{layer}.{kind}.relative_attention_bias.weight'] = (buckets, 3)
  return Drawn(shapes)


def _Inputs(gated):
  return ('wi_0', 'wi_1') if gated else ('wi',)


def WriteMesh(folder, tensors, more_gin='', step=7):
  folder.mkdir(exist_ok=True)
  everything = {**tensors, 'global_step': np.int64(step)}
  tf.raw_ops.SaveV2(
    prefix=str(folder / f'model.ckpt-{step}'),
    tensor_names=list(everything),
    shape_and_slices=[''] * len(everything),
    tensors=list(map(tf.constant, everything.values())),
  )
  gated = any('wi_0' in name for name in tensors)
  text = GIN.format(tied=not gated, activation=['gelu', 'linear'] if gated else "'relu'")
  (folder / 'operative_config.gin').write_text(text + more_gin)
  return folder


def Inline(array):
  """An array as Flax packs it."""
  return msgpack.ExtType(1, msgpack.packb((array.shape, array.dtype.name, array.tobytes())))


def WriteT5x(folder, mesh_tensors, form, step=7):
  """Writes `checkpoint_<step>`, as a 'file' or a 'folder', and returns its path."""
  shared_bias, path = names.HasSharedBias(mesh_tensors), folder / f'checkpoint_{step}'
  tree = {'state': {'step': Inline(np.array(step, np.int32))}}
  (path if form == 'folder' else folder).mkdir(parents=True, exist_ok=True)
  for name, array in mesh_tensors.items():
    *parents, last = keys = names.MeshToT5x(name, shared_bias).split('/')
    node = tree
    for key in parents:
      node = node.setdefault(key, {})
    apart = form == 'folder' and array.ndim == 2
    node[last] = _WriteZarr(path / '.'.join(keys), array) if apart else Inline(array)
  file = path / 'checkpoint' if form == 'folder' else path
  file.write_bytes(msgpack.packb({'version': 3, 'optimizer': tree}))
  return path


def _WriteZarr(folder, array):
  chunks = [math.ceil(size / 2) for size in array.shape]
  metadata = {'chunks': chunks, 'compressor': {'id': 'gzip'}, 'shape': list(array.shape)}
  spec = {'driver': 'zarr', 'dtype': array.dtype.name, 'metadata': metadata}
  store = spec | {'kvstore': {'driver': 'file', 'path': str(folder)}}
  tensorstore.open(store, create=True).result().write(array).result()
  return spec | {'kvstore': {'driver': 'file', 'path': folder.name}}


def WriteHuggingFace(folder, config, tensors):
  folder.mkdir(exist_ok=True)
  (folder / 'config.json').write_text(json.dumps(config))
  safetensors.numpy.save_file(tensors, folder / 'model.safetensors')
  return folder


def WriteVocabulary(folder, size=36, **ids):
  model = io.BytesIO()
  sentencepiece.SentencePieceTrainer.Train(
    sentence_iterator=iter(SENTENCES),
    model_writer=model,
    model_type='bpe',
    vocab_size=size,
    minloglevel=2,
    **{'pad_id': 0, 'eos_id': 1, 'unk_id': 2, 'bos_id': -1} | ids,
  )
  (folder / 'spiece.model').write_bytes(model.getvalue())
  return folder / 'spiece.model'


def Ids(length):
  return np.arange(length) * 7 % 38 + 2


def Logits(task, source, target):
  """The task's logits for [B, T] ids, in which 0 pads."""
  batch = NestedMap(
    src=NestedMap(ids=source, paddings=np.float32(source == 0)),
    tgt=NestedMap(ids=np.insert(target[:, :-1], 0, 0, axis=1), paddings=np.float32(target == 0)),
  )
  with step_context.Open(do_eval=True):
    return task.ComputePredictions(task.theta, batch).logits.numpy()


def NumpyLogits(weights, source, target):
  """[T, V] logits in float64, from Mesh TensorFlow's tensors and one pair without padding."""
  weights = {name: np.float64(value) for name, value in weights.items()}
  table = weights['shared/embedding']
  encoded = _Stack(weights, 'encoder', table[source], None)
  hidden = _Stack(weights, 'decoder', table[[0, *target[:-1]]], encoded)
  return hidden @ weights.get('decoder/logits/kernel', table.T / table.shape[1] ** 0.5)


def _Stack(weights, stack, x, encoded):
  def Norm(scope):
    return x / np.sqrt(np.mean(x**2, -1, keepdims=True) + 1e-6) * weights[f'{scope}/rms_norm/scale']

  offsets, table = np.arange(len(x))[None] - np.arange(len(x))[:, None], None
  for block in sorted(
    {name.split('/')[1] for name in weights if name.startswith(f'{stack}/block')}
  ):
    layers = (f'{stack}/{block}/layer_{j:03d}' for j in range(3))
    layer = next(layers)
    table = weights.get(f'{layer}/SelfAttention/relative_attention_bias', table)
    bias = table[:, np.vectorize(_Bucket)(offsets, encoded is None)]
    bias = bias if encoded is None else np.where(offsets > 0, -np.inf, bias)
    x = x + _Attend(weights, f'{layer}/SelfAttention', Norm(layer), Norm(layer), bias)
    if encoded is not None:
      layer = next(layers)
      x = x + _Attend(
        weights, f'{layer}/EncDecAttention', Norm(layer), encoded, bias[:, :1, :1] * 0
      )
    layer = next(layers)
    kernel = f'{layer}/DenseReluDense/%s/kernel'
    if kernel % 'wi' in weights:
      hidden = np.maximum(Norm(layer) @ weights[kernel % 'wi'], 0)
    else:
      gate, linear = (Norm(layer) @ weights[kernel % w] for w in ('wi_0', 'wi_1'))
      hidden = linear * gate / 2 * (1 + np.tanh((2 / np.pi) ** 0.5 * (gate + 0.044715 * gate**3)))
    x = x + hidden @ weights[kernel % 'wo']
  return Norm(stack)


def _Attend(weights, scope, x, memory, bias):
  q, k, v = (
    (inputs @ weights[f'{scope}/{w}']).reshape(len(inputs), len(bias), -1)
    for inputs, w in zip((x, memory, memory), 'qkv', strict=True)
  )
  scores = np.exp(np.einsum('tnh,snh->nts', q, k) + bias)
  context = np.einsum('nts,snh->tnh', scores / scores.sum(-1, keepdims=True), v)
  return context.reshape(len(x), -1) @ weights[f'{scope}/o']


def _Bucket(offset, both_ways):
  count, distance = (16, abs(offset)) if both_ways else (32, max(-offset, 0))
  exact = count // 2
  if distance >= exact:
    share = math.log2(distance / exact) / math.log2(128 / exact)
    distance = min(exact + int(share * exact), count - 1)
  return distance + 16 if both_ways and offset > 0 else distance
