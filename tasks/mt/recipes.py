"""Translation models as params."""

from zoo.core import batch_major_attention, hyperparams, layers, optimizer, schedule
from zoo.core.graph import weights
from zoo.core.training import options
from zoo.tasks.mt import rnmt
from zoo.tasks.mt.model import TranslationTask


def Transformer(
  *,
  vocab_size: int,
  num_layers: int,
  model_dim: int,
  hidden_dim: int,
  num_heads: int,
  activation: str = 'RELU',
  dropout: float = 0.1,
  inner_dropout: float = 0.0,
  label_smoothing: float = 0.1,
  rotary: bool = False,
  pre_norm: bool = True,
  task: type[TranslationTask] = TranslationTask,
) -> hyperparams.Params:
  """Returns the params of a Transformer translation task.

  It has sinusoidal positions, and one table for both embeddings and the softmax.

  Args:
    vocab_size: The most subwords to learn, for both sides together.
    num_layers: The number of layers in the encoder, and again in the decoder.
    model_dim: The model dimension.
    hidden_dim: The hidden size of the feed-forward layers.
    num_heads: The number of attention heads.
    activation: The activation of the feed-forward layers.
    dropout: The dropout rate of the embeddings and of each sublayer's output.
    inner_dropout: The dropout rate of the attention and inside the feed-forward layers.
    label_smoothing: The label smoothing of the loss.
    rotary: Adds rotary positions to self-attention.
    pre_norm: Normalizes each sublayer's input, rather than each residual sum.
    task: The class of the task.
  """
  p = _WithOneTable(task, vocab_size, model_dim, label_smoothing)
  for trunk in (p.encoder, p.decoder):
    trunk.Set(position_tpl=layers.PositionalEmbeddingLayer.Params(), input_dropout_prob=dropout)
    trunk.stack.Set(
      num_layers=num_layers,
      mdl_dim=model_dim,
      hidden_dim=hidden_dim,
      num_atten_heads=num_heads,
      dropout_prob=None,
      final_layer_norm=pre_norm,
    )
    layer = trunk.stack.transformer_layer_params_tpl
    layer.tr_fflayer_tpl.Set(
      activation=activation,
      residual_dropout_prob=dropout,
      relu_dropout_prob=inner_dropout,
      pre_layer_norm=pre_norm,
    )
    atten = layer.tr_atten_tpl.Set(
      residual_dropout_prob=dropout, atten_dropout_prob=inner_dropout, pre_layer_norm=pre_norm
    )
    atten.atten_tpl.Set(enable_per_dim_scale=False).proj_tpl.init_as_matrix = True
    layer.tr_self_atten_tpl = atten.Copy() if trunk is p.decoder else None
    if rotary:
      own = layer.tr_self_atten_tpl or atten
      own.atten_tpl.rope_tpl = layers.RotaryPositionalEmbeddingLayer.Params()
  return p


def Rnmt(
  *,
  vocab_size: int,
  num_layers: int,
  model_dim: int,
  num_heads: int,
  dropout: float = 0.1,
  label_smoothing: float = 0.1,
  task: type[TranslationTask] = TranslationTask,
) -> hyperparams.Params:
  """Returns the params of an RNMT+ translation task. The arguments are those of `Transformer`."""
  p = _WithOneTable(task, vocab_size, model_dim, label_smoothing)
  p.Set(encoder=rnmt.RnmtEncoder.Params(), decoder=rnmt.RnmtDecoder.Params())
  for side in (p.encoder, p.decoder):
    side.Set(model_dim=model_dim, num_layers=num_layers, dropout_prob=dropout)
    side.cell_tpl.forget_gate_bias = 1.0
  p.decoder.atten_tpl.num_attention_heads = num_heads
  return p


def _WithOneTable(
  task: type[TranslationTask], vocab_size: int, model_dim: int, label_smoothing: float
) -> hyperparams.Params:
  p = task.Params().Set(params_init=weights.WeightInit.Xavier(0.7))
  p.codec.tokenizer.vocab_size = vocab_size
  p.softmax.Set(
    scale_sqrt_depth=True,
    label_smoothing=label_smoothing,
    params_init=weights.WeightInit.Gaussian(model_dim**-0.5),
  )
  p.softmax.softmax.Set(use_num_classes_major_weight=True, use_bias=False)
  p.decode.max_length_ratio = 2.0
  return p


def WithSeveralSources(p: hyperparams.Params) -> hyperparams.Params:
  """Makes the decoder of the task `p` attend to as many sources as the data has."""
  layer = p.decoder.stack.transformer_layer_params_tpl
  single = layer.tr_atten_tpl
  several = batch_major_attention.MultiSourceAttentionLayer.Params().Set(source_atten_tpl=single)
  layer.tr_atten_tpl = hyperparams.CopyFieldsSubsetTo(
    single, several, ['atten_dropout_prob', 'residual_dropout_prob']
  )
  p.codec.num_sources = None
  return p


def Muon() -> hyperparams.Params:
  """Returns the params of the Muon optimizer, with the settings that suit translation."""
  return optimizer.Muon.ParamsB().Set(weight_decay=0.01)


def TrainWith(
  p: hyperparams.Params, learning_rate: float, warmup_steps: int, update_rule: hyperparams.Params
) -> hyperparams.Params:
  """Makes a task train with a warm-up, a plateau and a linear decay over the last 60% of the run.

  Args:
    p: The task's params, which are changed and returned. Gradients are clipped to a norm of 1.
    learning_rate: The peak learning rate.
    warmup_steps: The steps of warm-up.
    update_rule: The params of the optimizer, such as `Muon()`.
  """
  return options.WarmUpAndDecay(p, learning_rate, warmup_steps, update_rule)


def TrainAsInThePaper(p: hyperparams.Params) -> hyperparams.Params:
  """Makes the task `p` train with Adam and the Noam schedule of "Attention Is All You Need"."""
  noam = schedule.TransformerSchedule.Params().Set(model_dim=p.decoder.stack.mdl_dim)
  p.train.Set(optimizer=optimizer.Adam.ParamsB(), learning_rate=1.0, lr_schedule=noam)
  p.train.clip_gradient_norm_to_value = 0.0
  return p
