"""Fine-tuning on your own class folders. `task.pretrained.source` names the start."""

from zoo import model_registry
from zoo.core import base_model_params, data, hyperparams, optimizer
from zoo.core.runners import small_data
from zoo.core.training import options
from zoo.tasks.image import corpora, importer, linear_probe, recipes

_SMALL_DATA = small_data.Settings(min_steps=30, warmup_fraction=0.1, has_classes=True)


@model_registry.RegisterSingleTaskModel
class Classifier(base_model_params.SingleTaskModelParams):
  """A pretrained ViT, DINOv2 or ResNet with a new head, from a folder for each class."""

  SOURCE = 'facebook/dinov2-small'
  FLIP = True
  BATCH_SIZE = 16
  LEARNING_RATE = 1e-5
  WARMUP_STEPS = 100
  EPOCHS = 3

  def Train(self) -> hyperparams.Params:
    return self._Input('train')

  def Dev(self) -> hyperparams.Params:
    return self._Input('dev')

  def Test(self) -> hyperparams.Params:
    return self._Input('test')

  def Task(self) -> hyperparams.Params:
    p = linear_probe.PretrainedClassifier.Params()
    p.pretrained = importer.Importer.Params().Set(source=self.SOURCE, keep_head=False)
    # This is the default source's shape, so that the model can be described without its files.
    p.encoder = recipes.ClassTokenVit(
      patch_size=14,
      position_grid=(37, 37),
      num_layers=12,
      model_dim=384,
      hidden_dim=1536,
      num_heads=6,
      layer_scale=True,
    ).Set(append_patch_mean=True)
    p.codec.Set(height=224, width=224, channels=3, flip=self.FLIP)
    update_rule = optimizer.Adam.Params().Set(weight_decay=0.01)
    options.WarmUpAndDecay(p, self.LEARNING_RATE, self.WARMUP_STEPS, update_rule)
    p.train.lr_schedule.decay_fraction = 0.9
    p.train.Set(max_steps=None, max_epochs=self.EPOCHS, summary_interval_steps=10)
    p.train.Set(eval_interval_steps=None, eval_interval_epochs=1, save_max_to_keep=2)
    return _SMALL_DATA.ForTask(p, self, 'EPOCHS')

  def _Corpus(self) -> hyperparams.Params:
    return corpora.Folders.Params()

  def _Input(self, split: str) -> hyperparams.Params:
    batching = data.FixedBatches.Params().Set(batch_size=self.BATCH_SIZE)
    p = data.ExampleInput.Params().Set(corpus=self._Corpus(), split=split, batching=batching)
    return _SMALL_DATA.ForInput(p)
