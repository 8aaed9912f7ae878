"""Small computations that run unchanged on Lingvo 0.14.2 and here. `record.py` stores Lingvo's.

Lingvo runs on Python 3.9, so this file keeps to that version's syntax.
"""

import functools
import importlib
import zlib

import numpy as np

CASES = {}
T, B, S = 4, 2, 5
PADDINGS = np.array([[0, 0], [0, 0], [0, 1], [0, 1]], np.float32)
SOURCE_PADDINGS = np.array([[0, 0], [0, 0], [0, 0], [1, 0], [1, 0]], np.float32)
SEGMENTS = np.array([[1, 1], [1, 2], [2, 2], [2, 2]], np.float32)
SOURCE_SEGMENTS = np.array([[1, 1], [2, 1], [2, 2], [2, 2], [2, 2]], np.float32)


def Values(name, shape):
  return np.random.RandomState(zlib.crc32(name.encode())).uniform(-1, 1, shape).astype(np.float32)


class Kit:
  """The modules of one library, and layers whose weights follow from their names."""

  def __init__(self, library, folder):
    self.library, self.folder = library, folder
    self.tf = importlib.import_module(f'{library}.compat')
    self.variables = {}

  def __getattr__(self, module):
    return importlib.import_module(f'{self.library}.core.{module}')

  def Build(self, params):
    layer = params.Set(name=params.name or 'layer').Instantiate()
    for path, variable in layer.vars.FlattenItems():
      self.variables[f'{path} {variable.name} {tuple(variable.shape)}'] = variable
    self.Assign()
    return layer

  def Assign(self):
    for variable in self.variables.values():
      variable.assign(Values(variable.name, variable.shape))

  def Input(self, name, *shape):
    return self.tf.constant(Values(name, shape))

  def Map(self, **values):
    constant = self.tf.convert_to_tensor
    return self.py_utils.NestedMap(values).Transform(constant)


def Case(**variants):
  """Registers a function of a kit, once for each variant's settings."""

  def Register(fn):
    for name, settings in (variants or {'': {}}).items():
      CASES[f'{fn.__name__} {name}'.strip()] = functools.partial(fn, **settings)
    return fn

  return Register


def _Cell(kit, kind='LSTMCellSimple', inputs=3, outputs=2, **settings):
  p = getattr(kit.rnn_cell, kind).Params()
  return p.Set(num_input_nodes=inputs, num_output_nodes=outputs, **settings)


_NORMALIZED = {'kind': 'LayerNormalizedLSTMCellSimple', 'outputs': 4}
_GRU = {'kind': 'GRUCell', 'outputs': 4}


@Case(
  lstm={},
  projected={'num_hidden_nodes': 5, 'forget_gate_bias': 1.5, 'cell_value_cap': 0.4},
  coupled={'couple_input_forget_gates': True, 'forget_gate_bias': 1.0},
  bare={'enable_lstm_bias': False, 'output_nonlinearity': False, 'forget_gate_bias': 0.5},
  zoneout={'zo_prob': 0.3, 'reset_cell_state': True},
  normalized={**_NORMALIZED, 'forget_gate_bias': 1.0},
  normalized_coupled={**_NORMALIZED, 'couple_input_forget_gates': True, 'num_hidden_nodes': 3},
  gru=_GRU,
  gru_plain={**_GRU, 'apply_layer_norm': False, 'enable_gru_bias': True, 'cell_value_cap': 0.3},
  gru_projected={**_GRU, 'enable_gru_bias': True, 'num_hidden_nodes': 3},
)
def Cell(kit, **settings):
  cell = kit.Build(_Cell(kit, **settings))
  zeros = cell.zero_state(cell.theta, 3)
  state = zeros.TransformWithKey(lambda key, x: kit.Input(key, *x.shape))
  column = np.eye(3, dtype=np.float32)[..., None]
  inputs = kit.Map(act=[Values('x', (3, 3))], padding=column[1], reset_mask=1 - column[2])
  return zeros, cell.FProp(cell.theta, state, inputs)[0]


def _Sequence(kit, size=3):
  return kit.Input('x', T, B, size), kit.tf.constant(PADDINGS[..., None])


def _Segments(kit, packed_input):
  return kit.tf.constant(SEGMENTS[..., None]) if packed_input else None


@Case(
  forward={},
  backward={'reverse': True},
  packed={'packed_input': True},
  packed_backward={'packed_input': True, 'reverse': True},
)
def Frnn(kit, **settings):
  rnn = kit.Build(kit.rnn_layers.FRNN.Params().Set(cell=_Cell(kit), **settings))
  return rnn.FProp(rnn.theta, *_Sequence(kit), segment_id=_Segments(kit, rnn.params.packed_input))


@Case(named={'names': ('f', 'b')}, packed={'names': ('f', 'b'), 'packed_input': True})
def Bidirectional(kit, names, **settings):
  cells = {'fwd': _Cell(kit, name=names[0]), 'bak': _Cell(kit, name=names[1], **_NORMALIZED)}
  rnn = kit.Build(kit.rnn_layers.BidirectionalFRNN.Params().Set(**cells, **settings))
  return rnn.FProp(rnn.theta, *_Sequence(kit), segment_id=_Segments(kit, rnn.params.packed_input))


@Case(
  one_way={'kind': 'StackedFRNNLayerByLayer', 'outputs': 4},
  no_skips={'kind': 'StackedFRNNLayerByLayer', 'outputs': 4, 'skip_start': -1},
  resized={'kind': 'StackedFRNNLayerByLayer', 'outputs': 4, 'num_output_nodes': 2},
  two_ways={'kind': 'StackedBiFRNNLayerByLayer', 'outputs': 2},
  two_ways_resized={'kind': 'StackedBiFRNNLayerByLayer', 'outputs': 2, 'num_output_nodes': 6},
  same_size={'kind': 'StackedFRNNLayerByLayer', 'outputs': 4, 'num_output_nodes': 4},
  from_the_first={'kind': 'StackedFRNNLayerByLayer', 'outputs': 3, 'inputs': 3, 'skip_start': 0},
  two_ways_same_size={'kind': 'StackedBiFRNNLayerByLayer', 'outputs': 2, 'num_output_nodes': 4},
  two_ways_widened={'kind': 'StackedBiFRNNLayerByLayer', 'outputs': 4},
)
def Stack(kit, kind, outputs, inputs=4, **settings):
  p = getattr(kit.rnn_layers, kind).Params().Set(num_layers=3, num_input_nodes=3, **settings)
  rnn = kit.Build(p.Set(cell_tpl=_Cell(kit, inputs=inputs, outputs=outputs)))
  return rnn.FProp(rnn.theta, *_Sequence(kit))


def _Attention(kit, kind='AdditiveAttention', inner=None, **settings):
  p = getattr(kit.attention, kind).Params().Set(source_dim=4, query_dim=4, hidden_dim=4)
  if inner:
    p.inner_atten_params = getattr(kit.attention, inner).Params()
  return p.Set(**settings)


_DOT, _HEADS = {'kind': 'DotProductAttention'}, {'kind': 'MultiHeadedAttention'}
_VALUES = {**_HEADS, 'use_source_vec_as_attention_value': False, 'context_dim': 6}


@Case(
  additive={'hidden_dim': 3},
  additive_packed={'packed_input': True},
  dot=_DOT,
  dot_capped={**_DOT, 'use_dim_scale': False, 'atten_logit_cap': 0.2, 'packed_input': True},
  heads={**_HEADS, 'hidden_dim': 6},
  heads_additive={**_HEADS, 'inner': 'AdditiveAttention', 'packed_input': True},
  heads_values=_VALUES,
  heads_unused_projection={**_HEADS, 'enable_ctx_pre_proj': True, 'context_dim': 6},
  heads_projected={
    **_VALUES,
    'enable_ctx_pre_proj': True,
    'enable_ctx_post_proj': True,
    'ctx_post_proj_dim': 3,
  },
  heads_bare={
    **_HEADS,
    'enable_source_proj': False,
    'use_bias': False,
    'enable_per_dim_scale': False,
  },
)
def Attention(kit, **settings):
  layer, constant = kit.Build(_Attention(kit, **settings)), kit.tf.constant
  packed = layer.params.packed_input
  source = kit.Input('keys', S, B, 4), kit.Input('values', S, B, 6), constant(SOURCE_PADDINGS)
  layer.InitForSourcePacked(layer.theta, *source, constant(SOURCE_SEGMENTS) if packed else None)
  hidden = np.eye(2 * B, S, dtype=np.float32)
  hidden[0] = 1
  return layer.ComputeContextVector(
    layer.theta,
    kit.Input('queries', 2 * B, 4),
    layer.ZeroAttentionState(S, 2 * B),
    constant(hidden),
    constant([1.0, 2.0, 2.0, 1.0]) if packed else None,
  )


_FROM_ZEROS = {'use_zero_atten_state': True, 'atten_context_dim': 4}


@Case(
  plain={},
  previous={'output_prev_atten_ctx': True, 'atten': _HEADS},
  unfed={'input_prev_atten_ctx': False, **_FROM_ZEROS},
  packed={'packed_input': True, 'output_prev_atten_ctx': True, **_FROM_ZEROS},
)
def Attending(kit, atten=(), **settings):
  p = kit.rnn_layers.FRNNWithAttention.Params().Set(**settings)
  p.cell = _Cell(kit, inputs=7 if p.input_prev_atten_ctx else 3, outputs=4)
  p.attention = _Attention(kit, **dict(atten), packed_input=p.packed_input)
  rnn = kit.Build(p)
  return rnn.FProp(
    rnn.theta,
    kit.Input('source', S, B, 4),
    kit.tf.constant(SOURCE_PADDINGS),
    *_Sequence(kit),
    src_segment_id=kit.tf.constant(SOURCE_SEGMENTS),
    segment_id=_Segments(kit, True),
  )


@Case()
def RecurrentSkipsTheSteps(kit):
  """Those that are padded in every row, at either end; and those after `stop_fn`."""

  def Add(theta, state, inputs):
    return kit.py_utils.NestedMap(total=state.total + theta.w * inputs.x), kit.py_utils.NestedMap()

  theta, state = kit.Map(w=2.0), kit.Map(total=Values('total', 2))
  padding = np.array([[1, 1], [0, 1], [1, 1], [0, 0], [1, 1]], np.float32)[..., None]
  inputs = kit.Map(x=Values('x', (5, 2)))
  rnn = kit.Build(kit.rnn_layers.FRNN.Params().Set(cell=_Cell(kit), reverse=True))
  return (
    kit.recurrent.Recurrent(theta, state, inputs, Add),
    kit.recurrent.Recurrent(theta, state, kit.Map(padding=padding, **inputs), Add),
    kit.recurrent.Recurrent(theta, state, inputs, Add, stop_fn=lambda t, *_: t > 2),
    rnn.FProp(rnn.theta, kit.Input('y', 5, 2, 3), kit.tf.constant(padding)),
  )


def _Layer(kit, kind, **settings):
  return kit.Build(getattr(kit.layers, kind).Params().Set(**settings))


@Case(small={'embedding_dim': 2}, sharded={'embedding_dim': 1 << 16, 'scale_sqrt_depth': True})
def Embedding(kit, **settings):
  layer = _Layer(kit, 'EmbeddingLayer', vocab_size=11, max_num_shards=4, **settings)
  return layer.EmbLookup(layer.theta, kit.tf.constant([[0, 1, 5], [10, 7, 3]]))[..., :2]


@Case(plain={}, special={'token_id_uncertainty_larger': 2, 'uncertainty_larger': 0.4})
def Smoother(kit, **settings):
  layer, constant = _Layer(kit, 'UniformLabelSmoother', num_classes=3, **settings), kit.tf.constant
  return layer.FProp(layer.theta, constant([[0.0, 1.0]]), constant([[1, 2]]), constant([[2, 1]]))


@Case(
  softmax={'global_weight_scale': 2.0, 'minimal_prob': 0.1},
  plain={'weighted_merger_softmax': False},
)
def WeightedSum(kit, **settings):
  layer = _Layer(kit, 'WeightedSumLayer', num_sources=3, **settings)
  return layer.FProp(layer.theta, [kit.Input(name, 2, 1, 2) for name in 'abc'])


@Case(plain={}, coupled={'couple_carry_transform_gates': True})
def Highway(kit, **settings):
  layer = _Layer(kit, 'HighwaySkipLayer', input_dim=2, **settings)
  return layer.FProp(layer.theta, kit.Input('x', 3, 2), kit.Input('y', 3, 2))


@Case()
def Stacking(kit):
  layer = _Layer(kit, 'StackingOverTime', left_context=2, right_context=1, stride=2)
  return layer.FProp(kit.Input('x', B, S, 1), kit.tf.constant(SOURCE_PADDINGS.T[..., None]))


@Case()
def Shapes(kit):
  conv = _Layer(kit, 'ConvLayer', name='c', filter_shape=(3, 3, 1, 2), filter_stride=(2, 3))
  sizes = {'window_shape': (3, 2), 'window_stride': (2, 3)}
  pools = [_Layer(kit, 'PoolingLayer', padding_algorithm=x, **sizes) for x in ('SAME', 'VALID')]
  return [list(map(int, each.OutShape([4, 9, 10, 1]))) for each in (conv, *pools)]


@Case()
def Flops(kit):
  net = kit.layers.FeedForwardNet.Params().Set(name='n', input_dim=3, hidden_layer_dims=[7, 5])
  dense = kit.layers.FCLayer.Params().Set(input_dim=3, output_dim=7)
  every = (net, net.Copy().Set(batch_norm=True), dense, dense.Copy().Set(activation='RELU_GLU'))
  return [int(p.cls.FPropMeta(p, kit.tshape.Shape([5, 2, 3])).flops) for p in every]


@Case()
def Helpers(kit):
  utils, tf = kit.py_utils, kit.tf
  logits, ids = kit.Input('logits', 2, 2, 3), tf.constant([[0, 2], [1, 1]])
  softmax = _Layer(kit, 'SimpleFullSoftmax', input_dim=2, num_classes=3)
  xent, best = softmax.XentLossFromLogits(softmax.theta, logits[0], 1.0, ids[0][:, None])
  focal = {'alpha': tf.constant([0.2, 0.3, 0.5]), 'gamma': 2.0}
  return (
    xent,
    best,
    utils.GetSoftmaxProbsBySeqIndices(logits, ids, keepdims=True),
    utils.SoftmaxCrossEntropyFocalLoss(logits, ids, **focal),
    utils.SoftmaxCrossEntropyFocalLoss(logits, label_probs=tf.nn.softmax(-logits), **focal),
    utils.SigmoidCrossEntropyFocalLoss(logits, tf.one_hot(ids, 3), 0.25, 1.5),
    utils.RepeatDim(ids, 2, 1),
    utils.ArgMax(logits),
    tf.where([True, False], logits[:, :, 0], -logits[:, :, 0]),
    tf.strings.split(['a b', 'c']).indices,
    tf.while_loop(lambda i: i < 3, lambda i: i + 2, [tf.constant(0)]),
    tf.nn.embedding_lookup([logits[0], logits[1]], [1, 2]),
  )


@Case()
def Bleu(kit):
  scores = []
  for separator in (None, 'wpm', 'bpe'):
    metric = kit.metrics.CorpusBleuMetric(separator_type=separator)
    metric.Update('▁a ▁b@@ c ▁d ▁e ▁f', '▁a ▁b@@ c ▁x ▁e')
    metric.Update('▁a b ▁c', '▁a b ▁c')
    scores.append(metric.value)
  return scores


_WORDS = '<unk> <s> </s> ▁ a b c ab bc ▁a ▁ab é'


_FROM_FILE = {
  'kind': 'VocabFileTokenizer',
  'file': 'token_vocab_filepath',
  'load_token_ids_from_vocab': False,
}


@Case(
  ascii={'kind': 'AsciiTokenizer'},
  words={**_FROM_FILE, 'pad_to_max_length': False},
  delimiters={**_FROM_FILE, 'tokens_delimiter': 'b '},
  no_delimiter={**_FROM_FILE, 'tokens_delimiter': ''},
  pieces={'kind': 'WpmTokenizer', 'file': 'vocab_filepath'},
  short_pieces={'kind': 'WpmTokenizer', 'file': 'vocab_filepath', 'pad_to_max_length': False},
)
def Tokenizer(kit, kind, file=None, **settings):
  p = getattr(kit.tokenizers, kind).Params().Set(vocab_size=12, **settings)
  if file:
    path = kit.folder / 'vocabulary'
    path.write_text(_WORDS.replace(' ', '\n') + '\n', encoding='utf-8')
    p.Set(**{file: str(path)})
  tokenizer, constant = p.Instantiate(), kit.tf.constant
  return (
    list(tokenizer.StringsToIds(constant(['abc  é Z<noise>', '', 'a b c ' * 4]), 9)),
    list(tokenizer.StringsToIds(constant(['ab', 'a bc']), 9)),
    tokenizer.IdsToStrings(constant([[9, 8, 3, 5, 0, 2], [4, 4, 4, 4, 4, 4]]), constant([6, 1])),
  )


def _TimeMajorLayer(kit, kind='TransformerLayer', atten=(), post_norm=False, **settings):
  p = getattr(kit.layers_with_attention, kind).Params().Set(source_dim=4, **settings)
  p.tr_atten_tpl.Set(num_attention_heads=2, **dict(atten))
  p.tr_atten_tpl.atten_tpl.enable_ctx_pre_proj = bool(atten)
  p.tr_fflayer_tpl.hidden_dim = 3
  if post_norm:
    p.tr_post_ln_tpl = kit.layers.LayerNorm.Params()
  return kit.Build(p)


_DECODER = {'has_aux_atten': True, 'mask_self_atten': True}
_WIDE = {'atten_hidden_dim': 6, 'add_unnormalized_input': True}


@Case(
  encoder={},
  decoder={**_DECODER, 'atten': _WIDE},
  packed={**_DECODER, 'packed_input': True, 'atten': {'pre_layer_norm': False}, 'post_norm': True},
  context={'kind': 'TransformerWithContextLayer'},
)
def TimeMajor(kit, **settings):
  layer, constant = _TimeMajorLayer(kit, **settings), kit.tf.constant
  sources = [kit.Input('source', S, B, 4), constant(SOURCE_PADDINGS)]
  if 'kind' in settings:
    sources += [kit.Input('context', T, B, 4), constant(PADDINGS)]
  if layer.params.packed_input:
    sources += [constant(SEGMENTS), constant(SOURCE_SEGMENTS)]
  return layer.FProp(layer.theta, kit.Input('x', T, B, 4), constant(PADDINGS), *sources)


@Case(
  growing={**_DECODER, 'atten': _WIDE},
  in_place={**_DECODER, 't': 1},
  alone={'mask_self_atten': True},
)
def TimeMajorStep(kit, t=None, **settings):
  layer = _TimeMajorLayer(kit, **settings)
  shape = (3, 2 * B, layer.params.tr_atten_tpl.atten_hidden_dim or 4)
  state = kit.Map(key=Values('key', shape), value=Values('value', shape))
  source = kit.Input('source', S, B, 4), kit.tf.constant(SOURCE_PADDINGS)
  return layer.ExtendStep(layer.theta, kit.Input('x', 2 * B, 4), state, *source, t=t)


@Case()
def ListOfLayers(kit):
  transformer = kit.batch_major_attention
  templates = [transformer.TransformerLayer.Params() for _ in range(2)]
  templates[1].tr_fflayer_tpl.activation = 'TANH'
  templates[1].tr_atten_tpl.ln_tpl = None
  p = transformer.StackedTransformerLayers.Params().Set(transformer_layer_params_tpl=templates)
  stack = kit.Build(p.Set(num_layers=4, mdl_dim=2, hidden_dim=2, num_atten_heads=1, dropout_prob=0))
  return stack.FProp(stack.theta, kit.Input('x', B, T, 2), kit.tf.constant(PADDINGS.T))


@Case()
def AttentionCalledAsInLingvo(kit):
  p = kit.batch_major_attention.MultiHeadedAttention.Params()
  layer = kit.Build(p.Set(input_dim=4, hidden_dim=4, num_heads=2, atten_logit_cap=0.5))
  query, key = kit.Input('query', B, 1, 2, 2), kit.Input('key', B, S, 2, 2)
  paddings, later = kit.tf.constant(SOURCE_PADDINGS.T), kit.tf.constant([[[0.0, 0, 0, 1, 1]]] * B)
  probs, total = layer.AttenProbs(layer.theta, query, key, paddings, None)
  x, steps = kit.Input('x', B, 1, 4), []
  filled = kit.Map(key=Values('key', (S, B, 2, 2)), value=Values('value', (S, B, 2, 2)))
  for state in (filled, layer.InitStates(layer.theta, B, S)):
    steps.append(layer.ExtendStep(layer.theta, x, state, paddings, None, later, 2))
  return probs if total is None else probs / total, steps


@Case(
  plain={},
  scored={'length_normalization': 0.7, 'coverage_penalty': 0.3, 'target_seq_length_ratio': 1.5},
)
def BeamSearch(kit, **settings):
  """Each row's best hypothesis, of a decoder whose state is the sum of the ids so far."""
  tf, NestedMap = kit.tf, kit.py_utils.NestedMap
  table = 3 * Values('table', (B, 7, 5))
  table[..., 2] -= 1
  looks = tf.nn.softmax(3 * kit.Input('looks', 7, S))

  def Start(theta, encoded, k):
    results = NestedMap(log_probs=tf.zeros([k * B, 5]), atten_probs=tf.zeros([k * B, S]))
    return results, NestedMap(total=tf.zeros([k * B], tf.int32))

  def Step(theta, encoded, ids, states, k, t):
    at = (states.total + ids[:, 0]) % 7
    logits = tf.gather_nd(table, tf.stack([tf.range(k * B) % B, at], axis=1))
    logits += tf.one_hot(2, 5) * 2 * (tf.cast(t, tf.float32) - 2)
    results = NestedMap(log_probs=tf.nn.log_softmax(logits), atten_probs=tf.gather(looks, at))
    return results, states

  def After(theta, encoded, ids, states):
    return NestedMap(total=states.total + ids[:, 0])

  p = kit.beam_search_helper.BeamSearchHelper.Params()
  p.Set(num_hyps_per_beam=4, target_seq_len=9, beam_size=20.0, **settings)
  encoded = kit.Map(padding=SOURCE_PADDINGS)
  found = p.Instantiate().BeamSearchDecode(NestedMap(), encoded, 0, Start, Step, After)
  return found.topk_ids[::4], found.topk_lens[::4], found.topk_scores[:, 0]


_INITS = """Gaussian GaussianSqrtDim GaussianSqrtFanAvg GaussianSqrtFanIn GaussianSqrtFanOut
GeoMeanXavier TruncatedGaussian TruncatedGaussianSqrtDim
TruncatedGaussianSqrtFanIn TruncatedGaussianSqrtFanOut Uniform UniformPositive UniformSqrtDim
UniformUnitScaling Xavier"""


@Case()
def InitialValues(kit):
  kit.tf.random.set_seed(398847392)
  init, transformer = kit.py_utils.WeightInit, kit.batch_major_attention
  conv = kit.layers.Conv2DLayer.Params().Set(filter_shape=(2, 1, 3, 2), filter_stride=(1, 1))
  dense = kit.layers.FCLayer.Params().Set(input_dim=2, output_dim=3)
  layer = transformer.TransformerLayer.Params().Set(input_dim=4, num_heads=2, has_aux_atten=True)
  layer.tr_fflayer_tpl.hidden_dim = 2
  time_major = kit.layers_with_attention.TransformerLayer.Params().Set(source_dim=2)
  time_major.tr_atten_tpl.num_attention_heads = time_major.tr_fflayer_tpl.hidden_dim = 1
  every = [
    *(conv.Copy().Set(params_init=getattr(init, name)(0.5)) for name in _INITS.split()),
    dense.Copy().Set(random_seed=7),
    dense.Copy().Set(random_seed=7, params_init=init.Gaussian(1.0, seed=5)),
    dense.Copy().Set(dtype=kit.tf.float64),
    layer,
    time_major,
    _Cell(kit, **_NORMALIZED),
    _Cell(kit, **_GRU),
    _Attention(kit, **_HEADS, inner='AdditiveAttention'),
    kit.layers.SimpleFullSoftmax.Params().Set(input_dim=2, num_classes=4, num_shards=2),
    kit.layers.SimpleEmbeddingLayer.Params().Set(vocab_size=2, embedding_dim=2),
    kit.layers.EmbeddingLayer.Params().Set(vocab_size=2, embedding_dim=2, max_num_shards=1),
    kit.layers.HighwaySkipLayer.Params().Set(input_dim=2),
    kit.layers.WeightedSumLayer.Params().Set(num_sources=2),
  ]
  return [p.Set(name=f'layer_{i}').Instantiate().vars.Flatten() for i, p in enumerate(every)]
