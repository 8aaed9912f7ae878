"""Small classifiers that start from random weights, for `--mode=distill` to teach."""

from zoo import model_registry
from zoo.bert import finetune, pretrain
from zoo.core import hyperparams, optimizer
from zoo.tasks.bert import classification, recipes


@model_registry.RegisterSingleTaskModel
class BertTiny(finetune.FineTuning):
  """A classifier of 2 layers of width 128, with its own vocabulary."""

  TASK = classification.Classifier
  SHAPE = pretrain.BertTiny.SHAPE
  BATCH_SIZE = 128
  LEARNING_RATE = 1e-3
  WARMUP_STEPS = 100
  EPOCHS = 3

  def Task(self) -> hyperparams.Params:
    p = recipes.Bert(self.TASK, self.SHAPE)
    update_rule = optimizer.Muon.ParamsB().Set(weight_decay=0.01)
    recipes.TrainWith(p, self.LEARNING_RATE, self.WARMUP_STEPS, self.EPOCHS, update_rule)
    p.train.Set(eval_interval_steps=None, eval_interval_epochs=0.25, save_max_to_keep=2)
    p.train.early_stop.metric_history.metric = 'accuracy'
    p.eval.weights = 'best'
    return self._SMALL_DATA.ForTask(p, self, 'EPOCHS') if self._SMALL_DATA else p
