"""Picture classifiers as params."""

from zoo.core import hyperparams, optimizer
from zoo.core.graph import weights
from zoo.core.training import options
from zoo.tasks.image import encoders
from zoo.tasks.image.model import ImageClassifier


def Vit(
  *, patch_size: int, num_layers: int, model_dim: int, hidden_dim: int, num_heads: int
) -> hyperparams.Params:
  """A pre-norm Vision Transformer with learned positions and GELU."""
  p = encoders.VisionTransformer.Params().Set(patch_size=patch_size)
  p.trunk.stack.Set(
    num_layers=num_layers, mdl_dim=model_dim, hidden_dim=hidden_dim, num_atten_heads=num_heads
  )
  layer = p.trunk.stack.transformer_layer_params_tpl
  layer.tr_fflayer_tpl.activation = 'GELU'
  layer.tr_atten_tpl.atten_tpl.Set(enable_per_dim_scale=False).proj_tpl.init_as_matrix = True
  return p


def Classifier(
  encoder: hyperparams.Params, learning_rate: float, epochs: float
) -> hyperparams.Params:
  """A classifier over `encoder`, which Muon trains, and which is scored after each epoch."""
  p = ImageClassifier.Params().Set(encoder=encoder, params_init=weights.WeightInit.Xavier(1.0))
  # A filter's first axis is its height, so it is no matrix to Muon.
  update_rule = optimizer.Muon.ParamsB().Set(matrix_filter=r'/(fc|stack/.*)/w/var$')
  p.train.Set(max_steps=None, max_epochs=epochs, eval_interval_steps=None, eval_interval_epochs=1)
  return options.WarmUpAndDecay(p, learning_rate, warmup_steps=50, update_rule=update_rule)
