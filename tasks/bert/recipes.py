"""BERT models as params."""

import attrs

from zoo.core import data, hyperparams, optimizer
from zoo.core.config import tree
from zoo.core.training import options
from zoo.core.transformer.relative_bias import RelativePositionBias
from zoo.tasks.bert.masked_lm import MaskedLm
from zoo.tasks.bert.task import BertTask


@attrs.frozen(kw_only=True)
class Shape:
  """The architecture of a model of BERT's family. The defaults are BERT-base's.

  Attributes:
    vocab_size: The number of tokens.
    num_layers: The number of Transformer layers.
    model_dim: The model dimension.
    hidden_dim: The hidden size of the feed-forward layers.
    num_heads: The number of attention heads.
    max_positions: The number of learned positions.
    position_offset: The unused rows at the start of the table of positions, as in RoBERTa.
    num_segments: The number of segment (token type) embeddings.
    activation: The activation of the feed-forward layers.
    pooler_activation: The activation of the pooler.
    epsilon: The epsilon of the layer norms.
    relative_buckets: The buckets of a relative position bias, as in MPNet; 0 for none.
  """

  vocab_size: int = 30522
  num_layers: int = 12
  model_dim: int = 768
  hidden_dim: int = 3072
  num_heads: int = 12
  max_positions: int = 512
  position_offset: int = 0
  num_segments: int = 2
  activation: str = 'GELU'
  pooler_activation: str = 'TANH'
  epsilon: float = 1e-12
  relative_buckets: int = 0

  @classmethod
  def Of(cls, p: hyperparams.Params) -> 'Shape':
    """Returns the shape that a task's params have."""
    trunk = p.encoder.trunk
    return cls(
      vocab_size=p.vocab_size or p.codec.tokenizer.vocab_size,
      num_layers=trunk.stack.num_layers,
      model_dim=trunk.stack.mdl_dim,
      hidden_dim=trunk.stack.hidden_dim,
      num_heads=trunk.stack.num_atten_heads,
      max_positions=trunk.position_tpl.max_positions,
      position_offset=trunk.position_tpl.offset,
      num_segments=p.encoder.num_segments,
      activation=trunk.stack.transformer_layer_params_tpl.tr_fflayer_tpl.activation,
      pooler_activation=p.encoder.pooler_tpl.activation,
      epsilon=trunk.input_norm_tpl.epsilon,
      relative_buckets=getattr(trunk.stack.logit_bias_tpl, 'num_buckets', 0),
    )

  def WriteTo(self, p: hyperparams.Params) -> None:
    """Gives a task's params this shape. `vocab_size` becomes a bound on its tokenizer's."""
    trunk = p.encoder.trunk
    trunk.stack.Set(
      num_layers=self.num_layers,
      mdl_dim=self.model_dim,
      hidden_dim=self.hidden_dim,
      num_atten_heads=self.num_heads,
    )
    buckets = self.relative_buckets
    bias = RelativePositionBias.Params().Set(num_buckets=buckets) if buckets else None
    trunk.stack.logit_bias_tpl = bias
    trunk.position_tpl.Set(max_positions=self.max_positions, offset=self.position_offset)
    trunk.stack.transformer_layer_params_tpl.tr_fflayer_tpl.activation = self.activation
    tree.SetEverywhere(p.encoder, 'epsilon', self.epsilon)
    p.encoder.num_segments = self.num_segments
    p.encoder.pooler_tpl.activation = self.pooler_activation
    p.codec.max_length = min(p.codec.max_length, self.max_positions)
    p.codec.tokenizer.vocab_size = self.vocab_size
    if issubclass(p.cls, MaskedLm):
      p.head.transform_tpl.activation = self.activation
      p.head.ln_tpl.epsilon = self.epsilon


def Bert(task: type[BertTask], shape: Shape, dropout: float = 0.1) -> hyperparams.Params:
  """Returns the params of a task of BERT's family.

  Args:
    task: The class of the task.
    shape: The encoder's architecture.
    dropout: The dropout rate of the embeddings, the attention, each sublayer's output and the head.
  """
  p = task.Params()
  shape.WriteTo(p)
  for name in ('input_dropout_prob', 'atten_dropout_prob', 'residual_dropout_prob'):
    tree.SetEverywhere(p.encoder, name, dropout)
  if 'head' in p and 'dropout_prob' in p.head:
    p.head.dropout_prob = dropout
  return p


def TrainWith(
  p: hyperparams.Params,
  learning_rate: float,
  warmup_steps: int,
  epochs: float,
  update_rule: hyperparams.Params | None = None,
) -> hyperparams.Params:
  """Makes a task train with a warm-up and a linear decay, and clip gradients to a norm of 1.

  Args:
    p: The task's params, which are changed and returned.
    learning_rate: The peak learning rate.
    warmup_steps: The steps of warm-up.
    epochs: The length of the run.
    update_rule: The params of the optimizer, by default AdamW with a weight decay of 0.01.
  """
  update_rule = update_rule or optimizer.Adam.Params().Set(weight_decay=0.01)
  options.WarmUpAndDecay(p, learning_rate, warmup_steps, update_rule)
  p.train.lr_schedule.decay_fraction = 0.9
  p.train.Set(max_steps=None, max_epochs=epochs, summary_interval_steps=25)
  return p


def Input(corpus: hyperparams.Params, split: str, rows: int) -> hyperparams.Params:
  """Returns the params of an input that batches `rows` examples of similar length from a split."""
  p = data.ExampleInput.Params().Set(corpus=corpus, split=split)
  # The codec sets the limit on length, so this one is out of its way.
  p.batching.Set(batch_size=rows, constant_rows=True, max_length=8192)
  return p
