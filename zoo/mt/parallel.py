"""Models for your own corpus: `train.src`, `train.tgt`, `dev.*` and `test.*` in `--data_dir`."""

from zoo import model_registry
from zoo.core import base_model_params, data, hyperparams, optimizer
from zoo.core.runners import small_data
from zoo.tasks.mt import online_round_trip, recipes, round_trip
from zoo.tasks.mt.model import TranslationTask


@model_registry.RegisterSingleTaskModel
class TransformerTiny(base_model_params.SingleTaskModelParams):
  """Translation with 2M parameters, for up to some 100,000 pairs on a CPU."""

  TASK: type[TranslationTask] = TranslationTask
  VOCAB_SIZE = 5000
  NUM_LAYERS = 4
  MODEL_DIM = 128
  HIDDEN_DIM = 170
  NUM_HEADS = 4
  ACTIVATION = 'SWISH_GLU'
  ROTARY = True
  PRE_NORM = True
  DROPOUT = 0.15
  INNER_DROPOUT = 0.0
  BATCH_TOKENS = 2048
  LEARNING_RATE = 3e-3
  WARMUP_STEPS = 200
  LIMIT: dict[str, float] = {'max_epochs': 15}
  _SMALL_DATA: small_data.Settings | None = small_data.Settings(min_steps=600, warmup_fraction=0.2)
  _UNTIL_VERSION = {1: {'_SMALL_DATA': None}}

  def Train(self) -> hyperparams.Params:
    return self._Input('train')

  def Dev(self) -> hyperparams.Params:
    return self._Input('dev')

  def Test(self) -> hyperparams.Params:
    return self._Input('test')

  def Task(self) -> hyperparams.Params:
    p = self._Network()
    p.train.Set(**{'max_steps': None, 'summary_interval_steps': 50, **self.LIMIT})
    recipes.TrainWith(p, self.LEARNING_RATE, self.WARMUP_STEPS, self._Optimizer())
    return self._SMALL_DATA.ForTask(p, self, 'LIMIT') if self._SMALL_DATA else p

  def _Network(self) -> hyperparams.Params:
    return recipes.Transformer(
      vocab_size=self.VOCAB_SIZE,
      num_layers=self.NUM_LAYERS,
      model_dim=self.MODEL_DIM,
      hidden_dim=self.HIDDEN_DIM,
      num_heads=self.NUM_HEADS,
      activation=self.ACTIVATION,
      dropout=self.DROPOUT,
      inner_dropout=self.INNER_DROPOUT,
      rotary=self.ROTARY,
      pre_norm=self.PRE_NORM,
      task=self.TASK,
    )

  def _Optimizer(self) -> hyperparams.Params:
    return recipes.Muon()

  def _Corpus(self) -> hyperparams.Params:
    return data.AlignedText.Params()

  def _Input(self, split: str) -> hyperparams.Params:
    p = data.ExampleInput.Params().Set(corpus=self._Corpus(), split=split)
    p.batching.batch_size = self.BATCH_TOKENS
    return self._SMALL_DATA.ForInput(p) if self._SMALL_DATA else p


@model_registry.RegisterSingleTaskModel
class LowResource(TransformerTiny):
  """Translation from a few thousand pairs, which trains until BLEU on Dev stops improving."""

  VOCAB_SIZE = 2000
  NUM_LAYERS = 2
  HIDDEN_DIM = 256
  DROPOUT = 0.25
  LEARNING_RATE = 4e-3
  WARMUP_STEPS = 100
  LIMIT = {'max_steps': 20_000}

  def Task(self) -> hyperparams.Params:
    p = super().Task()
    p.train.optimizer.Set(matrix_weight_decay=0.2, weight_decay=0.1)
    # A moving average does the work of a falling rate, and needs no end that is known beforehand.
    p.train.Set(ema_decay=0.99, eval_interval_steps=200, save_interval_steps=200)
    p.train.early_stop.Set(window=400, tolerance=0.2, min_steps=1000)
    p.train.early_stop.metric_history.metric = 'bleu'
    p.eval.weights = 'best'
    return p


@model_registry.RegisterSingleTaskModel
class TransformerSmall(TransformerTiny):
  """Translation with 8M parameters: 3+3 layers of width 256."""

  VOCAB_SIZE = 8000
  NUM_LAYERS = 3
  MODEL_DIM = 256
  HIDDEN_DIM = 1024
  ACTIVATION = 'RELU'
  ROTARY = False
  DROPOUT = INNER_DROPOUT = 0.1
  LEARNING_RATE = 1e-3
  WARMUP_STEPS = 400

  def _Optimizer(self) -> hyperparams.Params:
    return optimizer.Adam.ParamsB()


@model_registry.RegisterSingleTaskModel
class TransformerBase(TransformerSmall):
  """Translation with 60M parameters: 6+6 layers of width 512, for millions of pairs."""

  VOCAB_SIZE = 32000
  NUM_LAYERS = 6
  MODEL_DIM = 512
  HIDDEN_DIM = 2048
  NUM_HEADS = 8
  BATCH_TOKENS = 4096
  WARMUP_STEPS = 4000


@model_registry.RegisterSingleTaskModel
class TransformerBig(TransformerBase):
  """Translation with 210M parameters: 6+6 layers of width 1,024."""

  MODEL_DIM = 1024
  HIDDEN_DIM = 4096
  NUM_HEADS = 16
  DROPOUT = 0.3
  LEARNING_RATE = 5e-4


@model_registry.RegisterSingleTaskModel
class RnmtTiny(TransformerTiny):
  """Recurrent translation (RNMT+) with 1M parameters: 2+2 layers of LSTMs."""

  NUM_LAYERS = 2

  def _Network(self) -> hyperparams.Params:
    return recipes.Rnmt(
      vocab_size=self.VOCAB_SIZE,
      num_layers=self.NUM_LAYERS,
      model_dim=self.MODEL_DIM,
      num_heads=self.NUM_HEADS,
      dropout=self.DROPOUT,
      task=self.TASK,
    )

  def _Optimizer(self) -> hyperparams.Params:
    return recipes.Muon().Set(matrix_filter=r'/(w|wm|\w+_proj)/var$')


@model_registry.RegisterSingleTaskModel
class MultiSourceTiny(TransformerTiny):
  """Post-editing and system combination: also reads `train.mt_0`, `train.mt_1` and so on."""

  def Task(self) -> hyperparams.Params:
    return recipes.WithSeveralSources(super().Task())

  def _Corpus(self) -> hyperparams.Params:
    return data.AlignedText.Params().Set(files=['{split}.src', '{split}.mt_{n}', '{split}.tgt'])


@model_registry.RegisterSingleTaskModel
class RoundTripTiny(TransformerTiny):
  """A forward and a backward model that learn from each other's outputs."""

  TASK = round_trip.RoundTripTask


@model_registry.RegisterSingleTaskModel
class LowResourceRoundTrip(LowResource):
  """Improves a trained LowResource model for each direction, with `mono.src` and `mono.tgt`."""

  TASK = online_round_trip.OnlineRoundTripTask
  # Each model learns from only part of a batch, and at LowResource's rate it gets worse.
  LEARNING_RATE = 1e-3

  def Train(self) -> hyperparams.Params:
    p, unpaired = super().Train(), online_round_trip.UnpairedText.Params()
    sources = unpaired.Copy().Set(files='mono.src', side='source')
    return p.Set(corpus=[p.corpus, sources, unpaired.Set(files='mono.tgt', side='target')])


@model_registry.RegisterSingleTaskModel
class ChatbotTiny(TransformerTiny):
  """A chatbot, from the columns Q and A of the CSV files in `--data_dir`."""

  NUM_LAYERS = 2
  DROPOUT = 0.1
  LIMIT = {'max_epochs': 30}

  def Task(self) -> hyperparams.Params:
    p = super().Task()
    p.decode.Set(max_length_ratio=None, max_new_tokens=64)
    return p

  def _Corpus(self) -> hyperparams.Params:
    return data.Table.Params().Set(files='*.csv', columns=['Q', 'A'])
