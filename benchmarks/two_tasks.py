"""One encoder for the sentiment of SST-2 and the intents of Banking77."""

from zoo import model_registry
from zoo.bert import student
from zoo.core import base_model_params, hyperparams, multitask_model


def _ByTask(sentiment: hyperparams.Params, intent: hyperparams.Params) -> hyperparams.Params:
  p = hyperparams.Params()
  p.Define('sentiment', sentiment, '')
  p.Define('intent', intent, '')
  return p


@model_registry.RegisterMultiTaskModel
class BertTiny(base_model_params.MultiTaskModelParams):
  """Banking77 has no Dev set, so its Test set is scored, once, at the end."""

  def Train(self) -> hyperparams.Params:
    return self._Inputs('train', 'train')

  def Dev(self) -> hyperparams.Params:
    return self._Inputs('dev', 'test')

  def Model(self) -> hyperparams.Params:
    p = multitask_model.MultiTaskModel.Params()
    p.task_params = _ByTask(student.BertTiny().Task(), student.BertTiny().Task())
    p.variable_renaming_rules = [(r'\w+/encoder/(?!pooler)(.*)', 'shared/%s')]
    p.train.Set(max_steps=1200, eval_interval_steps=0)
    return p

  def _Inputs(self, of_sst2: str, of_banking: str) -> hyperparams.Params:
    sentiment = student.BertTiny().Train().Set(data_dir='sst2', split=of_sst2)
    intent = student.BertTiny().Train().Set(data_dir='banking77', split=of_banking)
    intent.corpus.columns = ['text', 'category']
    return _ByTask(sentiment, intent)
