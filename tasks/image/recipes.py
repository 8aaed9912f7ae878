"""Picture classifiers as params."""

from zoo.core import hyperparams, layers, optimizer
from zoo.core.graph import weights
from zoo.core.training import options
from zoo.tasks.image import encoders, vit
from zoo.tasks.image.model import ImageClassifier


def Vit(
  *, patch_size: int, num_layers: int, model_dim: int, hidden_dim: int, num_heads: int
) -> hyperparams.Params:
  """Returns the params of a pre-norm Vision Transformer that averages its patches' outputs.

  Args:
    patch_size: The height and the width of a patch, in pixels.
    num_layers: The number of Transformer layers.
    model_dim: The model dimension.
    hidden_dim: The hidden size of the feed-forward layers, whose activation is GELU.
    num_heads: The number of attention heads.
  """
  p = encoders.VisionTransformer.Params().Set(patch_size=patch_size)
  _Shape(p.trunk.stack, num_layers, model_dim, hidden_dim, num_heads, 'GELU')
  return p


def ClassTokenVit(
  *,
  patch_size: int,
  position_grid: tuple[int, int],
  num_layers: int,
  model_dim: int,
  hidden_dim: int,
  num_heads: int,
  activation: str = 'GELU',
  epsilon: float = 1e-6,
  layer_scale: bool = False,
) -> hyperparams.Params:
  """Returns the params of the published ViT, which has a class token, or of DINOv2.

  Args:
    patch_size: The height and the width of a patch, in pixels.
    position_grid: The (rows, columns) of patches that the table of positions was made for.
    num_layers: The number of Transformer layers.
    model_dim: The model dimension.
    hidden_dim: The hidden size of the feed-forward layers.
    num_heads: The number of attention heads.
    activation: The activation of the feed-forward layers.
    epsilon: The epsilon of the layer norms.
    layer_scale: Multiplies each sublayer's output by a learned vector, as DINOv2 does.
  """
  p = vit.ClassTokenTransformer.Params().Set(patch_size=patch_size, position_grid=position_grid)
  stack, norm = p.trunk.stack, layers.LayerNorm.Params().Set(direct_scale=True, epsilon=epsilon)
  layer = stack.transformer_layer_params_tpl
  if layer_scale:
    layer.tr_atten_tpl = vit.ScaledAttentionLayer.Params()
    layer.tr_fflayer_tpl = vit.ScaledFeedForwardLayer.Params()
  _Shape(stack, num_layers, model_dim, hidden_dim, num_heads, activation)
  stack.layernorm_tpl = norm
  layer.tr_atten_tpl.ln_tpl, layer.tr_fflayer_tpl.ln_tpl = norm.Copy(), norm.Copy()
  return p


def Classifier(
  encoder: hyperparams.Params, learning_rate: float, epochs: float
) -> hyperparams.Params:
  """Returns the params of a classifier that Muon trains, and that is scored after each epoch.

  Args:
    encoder: The params of an `ImageEncoder`.
    learning_rate: The peak learning rate.
    epochs: The length of the run.
  """
  p = ImageClassifier.Params().Set(encoder=encoder, params_init=weights.WeightInit.Xavier(1.0))
  # A filter's first axis is its height, so it is no matrix to Muon.
  update_rule = optimizer.Muon.ParamsB().Set(matrix_filter=r'/(fc|stack/.*)/w/var$')
  p.train.Set(max_steps=None, max_epochs=epochs, eval_interval_steps=None, eval_interval_epochs=1)
  return options.WarmUpAndDecay(p, learning_rate, warmup_steps=50, update_rule=update_rule)


def _Shape(
  stack: hyperparams.Params,
  num_layers: int,
  model_dim: int,
  hidden_dim: int,
  num_heads: int,
  activation: str,
) -> None:
  stack.Set(
    num_layers=num_layers, mdl_dim=model_dim, hidden_dim=hidden_dim, num_atten_heads=num_heads
  )
  layer = stack.transformer_layer_params_tpl
  layer.tr_fflayer_tpl.activation = activation
  layer.tr_atten_tpl.atten_tpl.Set(enable_per_dim_scale=False).proj_tpl.init_as_matrix = True
