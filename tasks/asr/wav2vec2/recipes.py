"""wav2vec 2.0 (Baevski et al., 2020) as the params of a CTC recognizer."""

import math
from typing import NamedTuple

import attrs

from zoo.core import hyperparams, layers, optimizer
from zoo.core.graph.weights import WeightInit
from zoo.core.training import options
from zoo.tasks.asr.codec import SpeechCodec
from zoo.tasks.asr.model import CtcRecognizer
from zoo.tasks.asr.wav2vec2.encoder import Wav2Vec2Encoder
from zoo.tasks.asr.wav2vec2.features import WaveformFrontend
from zoo.tasks.asr.wav2vec2.tokenizer import CtcCharacters


class Conv(NamedTuple):
  """The sizes of one convolution over the waveform."""

  channels: int
  kernel_size: int
  stride: int


_CONVS = (Conv(512, 10, 5), *[Conv(512, 3, 2)] * 4, *[Conv(512, 2, 2)] * 2)


@attrs.frozen(kw_only=True)
class Shape:
  """All that tells one wav2vec 2.0 from another. The defaults are those of the base model.

  Attributes:
    conv_norm: `group` or `layer`, as in `FeatureEncoder`.
    pre_norm: Whether the Transformer normalizes before each branch, as large models do.
    dropout: On the Transformer's input and its residual branches.
    feature_dropout: After the projection of the convolutions' output.
    final_dropout: Before the output layer.
  """

  model_dim: int = 768
  num_layers: int = 12
  hidden_dim: int = 3072
  num_heads: int = 12
  activation: str = 'GELU'
  epsilon: float = 1e-5
  pre_norm: bool = False
  convs: tuple[Conv, ...] = _CONVS
  conv_bias: bool = False
  conv_norm: str = 'group'
  conv_activation: str = 'GELU'
  position_kernel_size: int = 128
  position_groups: int = 16
  sample_rate: int = 16000
  dropout: float = 0.1
  attention_dropout: float = 0.1
  activation_dropout: float = 0.1
  feature_dropout: float = 0.1
  final_dropout: float = 0.1

  def WriteTo(self, p: hyperparams.Params) -> None:
    """Gives a task's params this shape, and changes nothing else."""
    seen = 1  # The samples behind one frame.
    for conv in reversed(self.convs):
      seen = (seen - 1) * conv.stride + conv.kernel_size
    p.frontend.frame_size = seen
    stride = math.prod(conv.stride for conv in self.convs)
    p.codec.Set(sample_rate=self.sample_rate, frame_ms=1000 * stride / self.sample_rate)
    p.encoder.Set(norm_tpl=self._Norm(), dropout_prob=self.feature_dropout)
    p.encoder.features.Set(
      convs=list(map(tuple, self.convs)),
      has_bias=self.conv_bias,
      norm=self.conv_norm,
      activation=self.conv_activation,
    )
    p.encoder.position_tpl.Set(
      kernel_size=self.position_kernel_size,
      num_conv_groups=self.position_groups,
      activation=self.conv_activation,
    )
    self._WriteTrunk(p.encoder.trunk)

  def _WriteTrunk(self, trunk: hyperparams.Params) -> None:
    trunk.Set(
      input_norm_tpl=None if self.pre_norm else self._Norm(),
      input_dropout_prob=self.dropout,
      output_dropout_prob=self.final_dropout,
    )
    trunk.stack.Set(
      num_layers=self.num_layers,
      mdl_dim=self.model_dim,
      hidden_dim=self.hidden_dim,
      num_atten_heads=self.num_heads,
      final_layer_norm=self.pre_norm,
      layernorm_tpl=self._Norm(),
    )
    layer = trunk.stack.transformer_layer_params_tpl
    for branch in (layer.tr_atten_tpl, layer.tr_fflayer_tpl):
      branch.Set(
        pre_layer_norm=self.pre_norm, ln_tpl=self._Norm(), residual_dropout_prob=self.dropout
      )
    layer.tr_atten_tpl.atten_dropout_prob = self.attention_dropout
    layer.tr_fflayer_tpl.Set(activation=self.activation, relu_dropout_prob=self.activation_dropout)

  def _Norm(self) -> hyperparams.Params:
    return layers.LayerNorm.Params().Set(epsilon=self.epsilon, direct_scale=True)


def Wav2Vec2(shape: Shape) -> hyperparams.Params:
  """A recognizer whose features are the samples, normalized over their recording."""
  p = CtcRecognizer.Params().Set(
    name='wav2vec2',
    params_init=WeightInit.Gaussian(0.02),
    codec=SpeechCodec.Params().Set(tokenizer=CtcCharacters.Params()),
    frontend=WaveformFrontend.Params(),
    encoder=Wav2Vec2Encoder.Params(),
  )
  p.feature_norm.epsilon = 1e-7
  p.specaugment.Set(freq_mask_count=0, time_mask_count=0)
  p.decode.batching.batch_size = 15.0
  stack = p.encoder.trunk.stack.Set(dropout_prob=None)
  stack.transformer_layer_params_tpl.tr_atten_tpl.atten_tpl.enable_per_dim_scale = False
  shape.WriteTo(p)
  return p


def FineTune(p: hyperparams.Params, learning_rate: float, warmup_steps: int) -> hyperparams.Params:
  """Adam at a rate that rises, holds and falls. As in the paper, the convolutions stay fixed."""
  p.train.bprop_variable_exclusion = r'/encoder/features/'
  return options.WarmUpAndDecay(p, learning_rate, warmup_steps, optimizer.Adam.ParamsB())
