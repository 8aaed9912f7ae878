"""What other programs call BERT's tensors, and the rules that follow from that."""

from collections.abc import Iterator

import attrs

from zoo.core.importing.rules import Rule
from zoo.core.importing.stacks import (
  AttentionNames,
  FeedForwardNames,
  LinearRules,
  NormRules,
  StackNames,
  StackRules,
  Style,
)
from zoo.tasks.bert import masked_lm, question_answering, sentences, tagging
from zoo.tasks.bert.task import BertTask

_TENSORFLOW = Style(kernel='.kernel', scale='.gamma', shift='.beta', outputs_first=False)
_BERT_STACK = StackNames(
  layer='encoder.layer.{}.',
  self_attention=AttentionNames(
    inputs=('attention.self.query', 'attention.self.key', 'attention.self.value'),
    output='attention.output.dense',
    norm='attention.output.LayerNorm',
  ),
  feed_forward=FeedForwardNames(
    inner='intermediate.dense', outer='output.dense', norm='output.LayerNorm'
  ),
)


@attrs.frozen(kw_only=True)
class Names:
  """The names of one format's modules. The defaults are those of Hugging Face's BERT.

  Attributes:
    prefix: What the encoder's names start with, unless it was saved without a head.
    stack: The names of its layers, after the prefix.
    pooler: The encoder's own pooler, after the prefix.
    class_pooler: The projection that a classifier has in place of that.
    masked_lm: The head's projection and norm, and its bias.
    relative_bias: The table of biases by distance that all layers share, after the prefix.
  """

  prefix: str = 'bert.'
  stack: StackNames = _BERT_STACK
  pooler: str = 'pooler.dense'
  class_pooler: str = ''
  classifier: str = 'classifier'
  masked_lm: tuple[str, ...] = (
    'cls.predictions.transform.dense',
    'cls.predictions.transform.LayerNorm',
    'cls.predictions.bias',
  )
  relative_bias: str = ''


BERT = Names()
GOOGLE = Names(
  stack=attrs.evolve(_BERT_STACK, layer='encoder.layer_{}.', style=_TENSORFLOW),
  masked_lm=(*BERT.masked_lm[:2], 'cls.predictions.output_bias'),
)
ROBERTA = Names(
  prefix='roberta.',
  class_pooler='classifier.dense',
  classifier='classifier.out_proj',
  masked_lm=('lm_head.dense', 'lm_head.layer_norm', 'lm_head.bias'),
)
MPNET = attrs.evolve(
  ROBERTA,
  prefix='mpnet.',
  stack=attrs.evolve(
    _BERT_STACK,
    self_attention=AttentionNames(
      inputs=('attention.attn.q', 'attention.attn.k', 'attention.attn.v'),
      output='attention.attn.o',
      norm='attention.LayerNorm',
    ),
  ),
  relative_bias='encoder.relative_attention_bias.weight',
)
DISTILBERT = Names(
  prefix='distilbert.',
  stack=StackNames(
    layer='transformer.layer.{}.',
    self_attention=AttentionNames(
      inputs=('attention.q_lin', 'attention.k_lin', 'attention.v_lin'),
      output='attention.out_lin',
      norm='sa_layer_norm',
    ),
    feed_forward=FeedForwardNames(inner='ffn.lin1', outer='ffn.lin2', norm='output_layer_norm'),
  ),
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


def Rules(task: BertTask, names: Names) -> list[Rule]:
  """Returns a rule for every variable of a task, heads included. All can run backwards."""
  rules = [*_Encoder(task, names), *_Heads(task, names)]
  if names is GOOGLE:
    return [attrs.evolve(rule, sources=rule.sources[0].replace('.', '/')) for rule in rules]
  return rules


def _Encoder(task: BertTask, names: Names) -> Iterator[Rule]:
  encoder, style, start = task.encoder, names.stack.style, f'{names.prefix}embeddings.'
  suffix = '_embeddings' if names is GOOGLE else '_embeddings.weight'
  yield Rule('encoder.token_emb.wm', f'{start}word{suffix}')
  yield Rule('encoder.trunk.position.wm', f'{start}position{suffix}')
  if encoder.params.num_segments:
    yield Rule('encoder.segment_emb.wm', f'{start}token_type{suffix}')
  yield from NormRules(encoder.trunk.input_norm, f'{start}LayerNorm', style)
  stack = attrs.evolve(names.stack, layer=names.prefix + names.stack.layer)
  yield from StackRules(encoder.trunk.stack, stack)
  if names.relative_bias:
    yield Rule('encoder.trunk.stack.logit_bias.wm', names.prefix + names.relative_bias)
  if task.uses_pooler:
    own = names.class_pooler if _ClassifiesTexts(task) else ''
    yield from LinearRules(encoder.pooler, own or names.prefix + names.pooler, style)


def _Heads(task: BertTask, names: Names) -> Iterator[Rule]:
  style = names.stack.style
  if isinstance(task, masked_lm.MaskedLm):
    transform, norm, bias = names.masked_lm
    yield from LinearRules(task.head.transform, transform, style)
    yield from NormRules(task.head.layer_norm, norm, style)
    yield Rule('head.bias', bias)
    if task.uses_pooler:
      own = Style(kernel='.output_weights', bias='.output_bias') if names is GOOGLE else style
      yield from LinearRules(task.pair_head.proj, 'cls.seq_relationship', own)
  elif isinstance(task, question_answering.QuestionAnswering):
    yield from LinearRules(task.head.proj, 'qa_outputs', style)
  elif isinstance(task, tagging.Tagger):
    yield from LinearRules(task.head.proj, 'classifier', style)
  elif _ClassifiesTexts(task):
    yield from LinearRules(task.head.proj, names.classifier, style)


def _ClassifiesTexts(task: BertTask) -> bool:
  return isinstance(task, sentences._SentenceTask)
