"""Published models, which predict and score with no training."""

import attrs

from zoo import model_registry
from zoo.bert import finetune
from zoo.core import hyperparams
from zoo.tasks.bert import corpora, masked_lm, recipes


@model_registry.RegisterSingleTaskModel
class BertBase(finetune.FineTuning):
  """bert-base-uncased: fills in [MASK], and goes on pretraining on your own text."""

  TASK = masked_lm.MaskedLm
  SOURCE = 'google-bert/bert-base-uncased'
  SHAPE = recipes.Shape()
  BATCH_SIZE = 16

  def _Corpus(self) -> hyperparams.Params:
    return corpora.Paragraphs.Params()


@model_registry.RegisterSingleTaskModel
class RobertaBase(BertBase):
  """roberta-base: fills in [MASK], and goes on pretraining on your own text."""

  SOURCE = 'FacebookAI/roberta-base'
  SHAPE = recipes.Shape(vocab_size=50265, position_offset=2, num_segments=1, epsilon=1e-5)


@model_registry.RegisterSingleTaskModel
class DistilBertSst2(finetune.Classifier):
  """DistilBERT fine-tuned on SST-2: is an English sentence NEGATIVE or POSITIVE?"""

  SOURCE = 'distilbert/distilbert-base-uncased-finetuned-sst-2-english'


@model_registry.RegisterSingleTaskModel
class DistilBertSquad(finetune.QuestionAnswering):
  """DistilBERT fine-tuned on SQuAD 1.1: answers a question from a passage."""

  SOURCE = 'distilbert/distilbert-base-cased-distilled-squad'
  SHAPE = attrs.evolve(finetune.DISTILBERT, vocab_size=28996)


@model_registry.RegisterSingleTaskModel
class BertBaseNer(finetune.Tagger):
  """BERT fine-tuned on CoNLL-2003: tags people, places and organizations."""

  SOURCE = 'dslim/bert-base-NER'

  def Task(self) -> hyperparams.Params:
    p = super().Task()
    kinds = ('MISC', 'PER', 'ORG', 'LOC')
    p.codec.labels.names = ['O', *(f'{part}-{kind}' for kind in kinds for part in 'BI')]
    return p


@model_registry.RegisterSingleTaskModel
class MiniLm(finetune.Embedder):
  """all-MiniLM-L6-v2: a vector of 384 numbers for each English sentence."""


@model_registry.RegisterSingleTaskModel
class MpNet(finetune.Embedder):
  """all-mpnet-base-v2: a vector of 768 numbers for each English sentence or paragraph."""

  SOURCE = 'sentence-transformers/all-mpnet-base-v2'
  SHAPE = recipes.Shape(
    vocab_size=30527, position_offset=2, num_segments=0, epsilon=1e-5, relative_buckets=32
  )
