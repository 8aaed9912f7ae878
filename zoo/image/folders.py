"""Classifiers for your own pictures: `train/<class>/*.jpg` and the like in `--data_dir`."""

from zoo import model_registry
from zoo.core import base_model_params, data, hyperparams
from zoo.tasks.image import corpora, encoders, recipes


@model_registry.RegisterSingleTaskModel
class LeNet5(base_model_params.SingleTaskModelParams):
  """LeNet on your own pictures at 32 by 32 pixels, from a folder for each class."""

  SIZE = 32
  CHANNELS = 3
  LABELS: list[str] = []
  MAX_SHIFT = 2
  FLIP = True
  BATCH_SIZE = 128
  LEARNING_RATE = 1e-3
  EPOCHS = 30

  def Train(self) -> hyperparams.Params:
    return self._Input('train')

  def Dev(self) -> hyperparams.Params:
    return self._Input('dev')

  def Test(self) -> hyperparams.Params:
    return self._Input('test')

  def Task(self) -> hyperparams.Params:
    p = recipes.Classifier(self._Encoder(), self.LEARNING_RATE, self.EPOCHS)
    p.codec.Set(height=self.SIZE, width=self.SIZE, channels=self.CHANNELS)
    p.codec.Set(max_shift=self.MAX_SHIFT, flip=self.FLIP).labels.names = list(self.LABELS)
    return p

  def _Encoder(self) -> hyperparams.Params:
    return encoders.ConvNet.Params().Set(dropout_prob=0.25)

  def _Corpus(self) -> hyperparams.Params:
    return corpora.Folders.Params()

  def _Input(self, split: str) -> hyperparams.Params:
    batching = data.FixedBatches.Params().Set(batch_size=self.BATCH_SIZE)
    return data.ExampleInput.Params().Set(corpus=self._Corpus(), split=split, batching=batching)


@model_registry.RegisterSingleTaskModel
class VitTiny(LeNet5):
  """A Vision Transformer of 4 layers of width 64 on your own pictures."""

  PATCH_SIZE = 4
  LEARNING_RATE = 2e-3

  def _Encoder(self) -> hyperparams.Params:
    return recipes.Vit(
      patch_size=self.PATCH_SIZE, num_layers=4, model_dim=64, hidden_dim=128, num_heads=4
    )
