"""Recognizers for AN4: letters, numbers and a few commands. `--data_dir` is cmusphinx/an4."""

from zoo import model_registry
from zoo.asr import manifest
from zoo.core import hyperparams
from zoo.tasks.asr import corpora


@model_registry.RegisterSingleTaskModel
class ConformerTiny(manifest.ConformerTiny):
  """A Conformer of 4 layers of width 96 on AN4. Dev is every tenth speaker of Train."""

  EPOCHS = 120

  def _Corpus(self) -> hyperparams.Params:
    return corpora.An4.Params()
