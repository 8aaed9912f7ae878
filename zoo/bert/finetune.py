"""Fine-tuning on your own `train` and `dev` files. `task.pretrained.source` names the start."""

from collections.abc import Mapping

from zoo import model_registry
from zoo.core import base_model_params, hyperparams
from zoo.core.runners import recipe_constants, small_data
from zoo.tasks.bert import (
  classification,
  corpora,
  embedding,
  importer,
  multi_label,
  question_answering,
  recipes,
  retrieval,
  tagging,
)
from zoo.tasks.bert.task import BertTask

DISTILBERT = recipes.Shape(num_layers=6, num_segments=0, pooler_activation='RELU')
_SMALL_DATA = small_data.Settings(min_steps=200, warmup_fraction=0.1, has_classes=True)
_ANY_SIZE = 10**12


class FineTuning(base_model_params.SingleTaskModelParams):
  """What the models that start from pretrained weights share."""

  TASK: type[BertTask]
  SOURCE = 'distilbert/distilbert-base-uncased'
  SHAPE = DISTILBERT
  BATCH_SIZE = 32
  LEARNING_RATE = 5e-5
  WARMUP_STEPS = 25
  EPOCHS = 3
  _SMALL_DATA: small_data.Settings | None = _SMALL_DATA
  _UNTIL_VERSION: Mapping[int, Mapping[str, float | None]] = {1: {'_SMALL_DATA': None}}

  def Train(self) -> hyperparams.Params:
    return self._SplitInput('train')

  def Dev(self) -> hyperparams.Params:
    return self._SplitInput('dev')

  def Test(self) -> hyperparams.Params:
    return self._SplitInput('test')

  def Task(self) -> hyperparams.Params:
    p = recipes.Bert(self.TASK, self.SHAPE)
    p.pretrained = importer.Importer.Params().Set(source=self.SOURCE)
    p.train.Set(eval_interval_steps=None, eval_interval_epochs=1, save_max_to_keep=2)
    recipes.TrainWith(p, self.LEARNING_RATE, self.WARMUP_STEPS, self.EPOCHS)
    if self._SMALL_DATA is None:
      return p
    if 'start_at_class_means' in p:
      p.Set(mean_pooling=True, start_at_class_means=True)
    if not recipe_constants.IsUsersChoice(self, 'LEARNING_RATE'):
      p.pretrained.scaled_learning_rate = self.LEARNING_RATE
    return self._SMALL_DATA.ForTask(p, self, 'EPOCHS')

  def _SplitInput(self, split: str) -> hyperparams.Params:
    p = recipes.Input(self._Corpus(), split, self.BATCH_SIZE)
    return self._SMALL_DATA.ForInput(p) if self._SMALL_DATA else p

  def _Corpus(self) -> hyperparams.Params:
    return corpora.AnyTable.Params()


@model_registry.RegisterSingleTaskModel
class Classifier(FineTuning):
  """Labels for texts or pairs, from the columns sentence and label of TSV, CSV or JSON Lines."""

  TASK: type[BertTask] = classification.Classifier
  LEARNING_RATE = 7e-5
  WARMUP_STEPS = 500
  EPOCHS = 5
  _UNTIL_VERSION = {1: {'LEARNING_RATE': 5e-5, 'WARMUP_STEPS': 25, 'EPOCHS': 3}}


@model_registry.RegisterSingleTaskModel
class MultiLabelClassifier(Classifier):
  """Any number of labels for a text, from the columns sentence and labels."""

  TASK = multi_label.MultiLabelClassifier
  EPOCHS = 10

  def _Corpus(self) -> hyperparams.Params:
    return corpora.AnyTable.Params().Set(columns=['sentence', 'labels'], allow_lists=True)


@model_registry.RegisterSingleTaskModel
class Regressor(FineTuning):
  """Numbers for texts or pairs, from the columns sentence and label."""

  TASK = classification.Regressor


@model_registry.RegisterSingleTaskModel
class Tagger(FineTuning):
  """A tag for each word, such as named entities, from CoNLL files."""

  TASK = tagging.Tagger
  SOURCE = 'google-bert/bert-base-cased'
  SHAPE = recipes.Shape(vocab_size=28996)

  def _Corpus(self) -> hyperparams.Params:
    return corpora.Conll.Params()


@model_registry.RegisterSingleTaskModel
class QuestionAnswering(FineTuning):
  """Answers that are spans of a passage, from JSON in SQuAD's format."""

  TASK = question_answering.QuestionAnswering
  BATCH_SIZE = 12
  LEARNING_RATE = 3e-5
  EPOCHS = 2

  def _Corpus(self) -> hyperparams.Params:
    return corpora.Squad.Params()


@model_registry.RegisterSingleTaskModel
class Embedder(FineTuning):
  """Sentence vectors, from the columns sentence1, sentence2 and a score from 0 to 1."""

  TASK: type[BertTask] = embedding.Embedder
  SOURCE = 'sentence-transformers/all-MiniLM-L6-v2'
  SHAPE = recipes.Shape(num_layers=6, model_dim=384, hidden_dim=1536)
  LEARNING_RATE = 2e-5

  def _Corpus(self) -> hyperparams.Params:
    return corpora.AnyTable.Params().Set(columns=['sentence1', 'sentence2', 'score'])


@model_registry.RegisterSingleTaskModel
class Retriever(Embedder):
  """Vectors for search, from the columns query and passage, with in-batch negatives."""

  TASK = retrieval.Retriever

  def Train(self) -> hyperparams.Params:
    # Sorting by length would put the rows of one passage together, and leave them few negatives.
    return super().Train().Set(random_batches_below=_ANY_SIZE)

  def _Corpus(self) -> hyperparams.Params:
    return corpora.AnyTable.Params().Set(columns=['query', 'passage'])
