"""Language models for your own text: `train.txt` and `dev.txt` in `--data_dir`."""

from zoo import model_registry
from zoo.core import base_model_params, data, hyperparams
from zoo.tasks.lm import corpus, packing, recipes, tokenizer


@model_registry.RegisterSingleTaskModel
class LlamaTiny(base_model_params.SingleTaskModelParams):
  """A language model of Llama's design with 1M parameters, on subwords, for a CPU."""

  VOCAB_SIZE = 2000
  NUM_LAYERS = 4
  MODEL_DIM = 128
  HIDDEN_DIM = 320
  NUM_HEADS = 4
  NUM_KV_HEADS: int | None = 2
  ROW_LENGTH = 256
  DROPOUT = 0.1
  BATCH_TOKENS = 2048
  LEARNING_RATE = 3e-3
  WARMUP_STEPS = 50
  LIMIT: dict[str, float] = {'max_epochs': 10}
  # The corpus of those subclasses that learn from prompts and their answers.
  _PAIRS: hyperparams.Params = corpus.Chats.Params()
  _UNTIL_VERSION = {1: {'_PAIRS': data.JsonLines.Params().Set(columns=['prompt', 'answer'])}}

  def Train(self) -> hyperparams.Params:
    return self._Input(packing.PackedInput.Params(), 'train')

  def Dev(self) -> hyperparams.Params:
    return self._Input(data.ExampleInput.Params(), 'dev')

  def Test(self) -> hyperparams.Params | None:
    return self._Input(data.ExampleInput.Params(), 'test')

  def Task(self) -> hyperparams.Params:
    p = self._Network()
    p.codec.Set(tokenizer=self._Tokenizer(), row_length=self.ROW_LENGTH)
    p.train.Set(**{'max_steps': None, 'summary_interval_steps': 50, **self.LIMIT})
    return self._Learning(p)

  def _Network(self) -> hyperparams.Params:
    return recipes.Llama(
      num_layers=self.NUM_LAYERS,
      model_dim=self.MODEL_DIM,
      hidden_dim=self.HIDDEN_DIM,
      num_heads=self.NUM_HEADS,
      num_kv_heads=self.NUM_KV_HEADS,
      dropout=self.DROPOUT,
    )

  def _Learning(self, p: hyperparams.Params) -> hyperparams.Params:
    return recipes.Pretrain(p, self.LEARNING_RATE, self.WARMUP_STEPS)

  def _Tokenizer(self) -> hyperparams.Params:
    return tokenizer.ByteLevelBpe.Params().Set(vocab_size=self.VOCAB_SIZE)

  def _Corpus(self, split: str) -> hyperparams.Params:
    return corpus.PlainText.Params()

  def _Input(self, p: hyperparams.Params, split: str) -> hyperparams.Params:
    p.batching.batch_size = self.BATCH_TOKENS
    return p.Set(corpus=self._Corpus(split), split=split, holdout_fraction=0.1)


@model_registry.RegisterSingleTaskModel
class CharSmall(LlamaTiny):
  """A language model of characters with 0.7M parameters."""

  def _Tokenizer(self) -> hyperparams.Params:
    return data.Characters.Params().Set(vocab_size=self.VOCAB_SIZE)


@model_registry.RegisterSingleTaskModel
class PairsTiny(LlamaTiny):
  """Answers to prompts, from the fields `prompt` and `answer` of `train.jsonl`."""

  def Task(self) -> hyperparams.Params:
    p = super().Task()
    p.codec.separator = '\n'
    p.eval.decoder_samples_per_summary = None
    return p

  def _Corpus(self, split: str) -> hyperparams.Params:
    return self._PAIRS.Copy()


@model_registry.RegisterSingleTaskModel
class LlamaSmall(LlamaTiny):
  """A language model of Llama's design with 125M parameters: 30 layers of width 576."""

  VOCAB_SIZE = 32000
  NUM_LAYERS = 30
  MODEL_DIM = 576
  HIDDEN_DIM = 1536
  NUM_HEADS = 9
  NUM_KV_HEADS = 3
  ROW_LENGTH = 1024
  DROPOUT = 0.0
  BATCH_TOKENS = 16384
  LEARNING_RATE = 1e-3
  WARMUP_STEPS = 500
  LIMIT = {'max_epochs': 1}


@model_registry.RegisterSingleTaskModel
class Gpt2Small(LlamaSmall):
  """A language model of GPT-2's design with 124M parameters: 12 layers of width 768."""

  VOCAB_SIZE = 50257
  NUM_LAYERS = 12
  MODEL_DIM = 768
  HIDDEN_DIM = 3072
  NUM_HEADS = 12

  def _Network(self) -> hyperparams.Params:
    return recipes.Gpt2(
      num_layers=self.NUM_LAYERS,
      model_dim=self.MODEL_DIM,
      hidden_dim=self.HIDDEN_DIM,
      num_heads=self.NUM_HEADS,
      dropout=self.DROPOUT,
    )
