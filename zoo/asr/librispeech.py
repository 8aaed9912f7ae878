"""The encoders of "Conformer" (Gulati et al., 2020) on LibriSpeech. All are untrained.

The paper decodes with a transducer; these have CTC joint with an attention decoder. `--data_dir`
holds the unpacked `train-*`, `dev-clean`, `dev-other`, `test-clean` and `test-other`.
"""

from zoo import model_registry
from zoo.core import base_model_params, data, hyperparams
from zoo.tasks.asr import batching, corpora, recipes


@model_registry.RegisterSingleTaskModel
class ConformerS(base_model_params.SingleTaskModelParams):
  """The paper's small encoder, untrained: 16 layers of width 144."""

  VOCAB_SIZE = 1024
  NUM_LAYERS = 16
  DECODER_LAYERS = 4
  MODEL_DIM = 144
  NUM_HEADS = 4
  BATCH_SECONDS = 1600.0
  EPOCHS = 100

  def Train(self) -> hyperparams.Params:
    p = self._Input('train')
    p.corpus.folder = 'train-*'
    p.batching.batch_size = self.BATCH_SECONDS
    return p

  def Dev(self) -> hyperparams.Params:
    return self._Input('dev-clean')

  def DevOther(self) -> hyperparams.Params:
    return self._Input('dev-other')

  def Test(self) -> hyperparams.Params:
    return self._Input('test-clean')

  def TestOther(self) -> hyperparams.Params:
    return self._Input('test-other')

  def Task(self) -> hyperparams.Params:
    encoder = recipes.Conformer(
      num_layers=self.NUM_LAYERS,
      model_dim=self.MODEL_DIM,
      hidden_dim=4 * self.MODEL_DIM,
      num_heads=self.NUM_HEADS,
      kernel_size=32,
      subsampling_channels=self.MODEL_DIM,
      dropout=0.1,
    )
    p = recipes.Recognizer(encoder, self.VOCAB_SIZE, self.DECODER_LAYERS)
    p.codec.max_seconds = 36.0  # No recording of LibriSpeech is longer.
    p.train.Set(max_steps=None, max_epochs=self.EPOCHS, micro_batches=16, eval_interval_steps=2000)
    return recipes.TrainAsInThePaper(p)

  def _Input(self, split: str) -> hyperparams.Params:
    return data.ExampleInput.Params().Set(
      corpus=corpora.LibriSpeech.Params(), split=split, batching=batching.SecondsBuckets.Params()
    )


@model_registry.RegisterSingleTaskModel
class ConformerM(ConformerS):
  """The paper's medium encoder, untrained: 16 layers of width 256."""

  MODEL_DIM = 256


@model_registry.RegisterSingleTaskModel
class ConformerL(ConformerS):
  """The paper's large encoder, untrained: 17 layers of width 512."""

  NUM_LAYERS = 17
  MODEL_DIM = 512
  NUM_HEADS = 8
