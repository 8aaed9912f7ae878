"""What other programs call BERT's tensors, and the rules that follow from that."""

from collections.abc import Iterator
from typing import Any

import attrs

from zoo.core.importing.rules import Rule
from zoo.tasks.bert import classification, masked_lm, question_answering, tagging


@attrs.frozen(kw_only=True)
class Names:
  """The names of one format's modules. The defaults are those of Hugging Face's BERT.

  Attributes:
    prefix: What the encoder's names start with, unless it was saved without a head.
    layer: The start of a layer's names, after the prefix.
    attention: Its query, key, value and output projections, and its norm.
    feed_forward: Its two projections, and their norm.
    pooler: The encoder's own pooler, after the prefix.
    class_pooler: The projection that a classifier has in place of that.
    masked_lm: The head's projection and norm, and its bias.
    is_tensorflow: Whether names and axes are as in Google's release, rather than PyTorch's.
  """

  prefix: str = 'bert.'
  layer: str = 'encoder.layer.{}.'
  attention: tuple[str, ...] = (
    'attention.self.query',
    'attention.self.key',
    'attention.self.value',
    'attention.output.dense',
    'attention.output.LayerNorm',
  )
  feed_forward: tuple[str, ...] = ('intermediate.dense', 'output.dense', 'output.LayerNorm')
  pooler: str = 'pooler.dense'
  class_pooler: str = ''
  classifier: str = 'classifier'
  masked_lm: tuple[str, ...] = (
    'cls.predictions.transform.dense',
    'cls.predictions.transform.LayerNorm',
    'cls.predictions.bias',
  )
  is_tensorflow: bool = False


BERT = Names()
GOOGLE = Names(
  layer='encoder.layer_{}.',
  masked_lm=(*BERT.masked_lm[:2], 'cls.predictions.output_bias'),
  is_tensorflow=True,
)
ROBERTA = Names(
  prefix='roberta.',
  class_pooler='classifier.dense',
  classifier='classifier.out_proj',
  masked_lm=('lm_head.dense', 'lm_head.layer_norm', 'lm_head.bias'),
)
DISTILBERT = Names(
  prefix='distilbert.',
  layer='transformer.layer.{}.',
  attention=(*(f'attention.{x}_lin' for x in ('q', 'k', 'v', 'out')), 'sa_layer_norm'),
  feed_forward=('ffn.lin1', 'ffn.lin2', 'output_layer_norm'),
  class_pooler='pre_classifier',
  masked_lm=('vocab_transform', 'vocab_layer_norm', 'vocab_projector.bias'),
)

# Other tasks' heads, the tied output table, buffers, and the optimizer's slots.
IGNORED = (
  r'(\w+[./])?pooler[./].*',
  r'(cls|lm_head|classifier|pre_classifier|qa_outputs|vocab_\w+)[./].*',
  r'output_(weights|bias)',
  r'.*\.(position_ids|token_type_ids)',
  r'.*/adam_[mv]',
)


def Rules(task: Any, names: Names) -> list[Rule]:
  """A rule for every variable of a task, heads included. All can run backwards."""
  rules = [*_Encoder(task, names), *_Heads(task, names)]
  if names.is_tensorflow:
    return [attrs.evolve(rule, sources=rule.sources[0].replace('.', '/')) for rule in rules]
  return rules


def _Encoder(task: Any, names: Names) -> Iterator[Rule]:
  p, start = task.encoder.params, f'{names.prefix}embeddings.'
  tables = {'token_emb': 'word', 'trunk.position': 'position'}
  for ours, theirs in (tables | ({'segment_emb': 'token_type'} if p.num_segments else {})).items():
    suffix = '' if names.is_tensorflow else '.weight'
    yield Rule(f'encoder.{ours}.wm', f'{start}{theirs}_embeddings{suffix}')
  yield from _Norm('encoder.trunk.input_norm', f'{start}LayerNorm', names)
  for i in range(p.trunk.stack.num_layers):
    yield from _Layer(f'encoder.trunk.stack.x_layers[{i}]', names.layer.format(i), names)
  if task.uses_pooler:
    own = names.class_pooler if _ClassifiesTexts(task) else ''
    yield from _Dense('encoder.pooler', own or names.prefix + names.pooler, names)


def _Layer(ours: str, layer: str, names: Names) -> Iterator[Rule]:
  *inputs, output, norm = (names.prefix + layer + each for each in names.attention)
  atten = f'{ours}.self_atten.atten'
  for part, source in zip(('query', 'key', 'value'), inputs, strict=True):
    yield _Matrix(f'{atten}.{part}', source, names, ('d', '(n h)'), 'd n h')
    yield Rule(f'{atten}.{part}.b', f'{source}.bias', '(n h) -> n h')
  yield _Matrix(f'{atten}.post', output, names, ('(n h)', 'd'), 'd n h')
  yield Rule(f'{atten}.post.b', f'{output}.bias')
  yield from _Norm(f'{ours}.self_atten.layer_norm', norm, names)
  *projections, norm = (names.prefix + layer + each for each in names.feed_forward)
  for i, source in enumerate(projections):
    yield from _Dense(f'{ours}.fflayer.fflayer.fc[{i}]', source, names)
  yield from _Norm(f'{ours}.fflayer.layer_norm', norm, names)


def _Heads(task: Any, names: Names) -> Iterator[Rule]:
  if isinstance(task, masked_lm.MaskedLm):
    transform, norm, bias = names.masked_lm
    yield from _Dense('head.transform', transform, names)
    yield from _Norm('head.layer_norm', norm, names)
    yield Rule('head.bias', bias)
    if task.uses_pooler:
      w, b = ('output_weights', 'output_bias') if names.is_tensorflow else ('weight', 'bias')
      yield Rule('pair_head.proj.w', f'cls.seq_relationship.{w}', 'o i -> i o')
      yield Rule('pair_head.proj.b', f'cls.seq_relationship.{b}')
  elif isinstance(task, question_answering.QuestionAnswering):
    yield from _Dense('head.proj', 'qa_outputs', names)
  elif isinstance(task, tagging.Tagger):
    yield from _Dense('head.proj', 'classifier', names)
  elif _ClassifiesTexts(task):
    yield from _Dense('head.proj', names.classifier, names)


def _ClassifiesTexts(task: Any) -> bool:
  return isinstance(task, classification.Classifier | classification.Regressor)


def _Matrix(ours: str, theirs: str, names: Names, in_and_out: tuple[str, str], axes: str) -> Rule:
  name, order = ('kernel', in_and_out) if names.is_tensorflow else ('weight', in_and_out[::-1])
  return Rule(f'{ours}.w', f'{theirs}.{name}', f'{" ".join(order)} -> {axes}')


def _Dense(ours: str, theirs: str, names: Names) -> list[Rule]:
  return [_Matrix(ours, theirs, names, ('i', 'o'), 'i o'), Rule(f'{ours}.b', f'{theirs}.bias')]


def _Norm(ours: str, theirs: str, names: Names) -> list[Rule]:
  scale, bias = ('gamma', 'beta') if names.is_tensorflow else ('weight', 'bias')
  return [Rule(f'{ours}.scale', f'{theirs}.{scale}'), Rule(f'{ours}.bias', f'{theirs}.{bias}')]
