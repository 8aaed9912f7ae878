"""A recognizer for your own recordings: `train.jsonl` and the like in `--data_dir`."""

from zoo import model_registry
from zoo.core import base_model_params, data, hyperparams
from zoo.core.runners import small_data
from zoo.tasks.asr import batching, corpora, recipes

_SMALL_DATA = small_data.Settings(min_steps=7800, warmup_fraction=0.2)


@model_registry.RegisterSingleTaskModel
class ConformerTiny(base_model_params.SingleTaskModelParams):
  """A Conformer of 4 layers of width 96 on your own recordings, from 20 minutes of them up."""

  VOCAB_SIZE = 256
  NUM_LAYERS = 4
  DECODER_LAYERS = 1
  MODEL_DIM = 96
  HIDDEN_DIM = 192
  NUM_HEADS = 2
  KERNEL_SIZE = 15
  CONTEXT = 32
  CHUNK_SIZE = 0
  DROPOUT = 0.1
  BATCH_SECONDS = 40.0
  LEARNING_RATE = 2e-3
  WARMUP_STEPS = 200
  EPOCHS = 40

  def Train(self) -> hyperparams.Params:
    return self._Input('train')

  def Dev(self) -> hyperparams.Params:
    return self._Input('dev')

  def Test(self) -> hyperparams.Params:
    return self._Input('test')

  def Task(self) -> hyperparams.Params:
    encoder = recipes.Conformer(
      num_layers=self.NUM_LAYERS,
      model_dim=self.MODEL_DIM,
      hidden_dim=self.HIDDEN_DIM,
      num_heads=self.NUM_HEADS,
      kernel_size=self.KERNEL_SIZE,
      subsampling_channels=32,
      dropout=self.DROPOUT,
    )
    recipes.WithWindow(encoder, self.CONTEXT, self.CHUNK_SIZE)
    p = recipes.Recognizer(encoder, self.VOCAB_SIZE, self.DECODER_LAYERS)
    p.codec.speeds = [0.85, 0.9, 0.95, 1.0, 1.05, 1.1, 1.15]
    p.frontend.Set(num_bins=48, lower_edge_hertz=60.0)
    p.specaugment.Set(freq_mask_count=2, freq_mask_max_bins=10, freq_warp_max_bins=4)
    p.specaugment.Set(time_mask_count=30, time_masks_per_frame=0.015, time_mask_max_frames=14)
    p.specaugment.Set(time_warp_max_frames=20, time_warp_max_ratio=0.1)
    p.train.Set(max_steps=None, max_epochs=self.EPOCHS, eval_interval_steps=650)
    recipes.TrainWithMuon(p, self.LEARNING_RATE, self.WARMUP_STEPS)
    return _SMALL_DATA.ForTask(p, self, 'EPOCHS')

  def _Corpus(self) -> hyperparams.Params:
    return corpora.Manifest.Params()

  def _Input(self, split: str) -> hyperparams.Params:
    buckets = batching.SecondsBuckets.Params().Set(batch_size=self.BATCH_SECONDS)
    return data.ExampleInput.Params().Set(corpus=self._Corpus(), split=split, batching=buckets)


@model_registry.RegisterSingleTaskModel
class StreamingConformerTiny(ConformerTiny):
  """ConformerTiny with a causal encoder and CTC alone, which streams 320 ms at a time."""

  DECODER_LAYERS = 0
  CHUNK_SIZE = 8
