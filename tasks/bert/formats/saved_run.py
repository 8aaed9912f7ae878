"""A logdir as a pretrained model."""

import functools
import re
from typing import cast

import attrs

from zoo.core import base_layer, errors, hyperparams
from zoo.core.checkpoints import restore
from zoo.core.graph import weights
from zoo.core.importing.engine import Layout
from zoo.core.importing.rules import Rule
from zoo.core.nn import freezing
from zoo.core.runners.experiment import Experiment
from zoo.core.runners.logdir import Logdir
from zoo.core.runners.run import Run
from zoo.tasks.bert.embedding import Embedder
from zoo.tasks.bert.formats import base
from zoo.tasks.bert.recipes import Shape
from zoo.tasks.bert.task import HEAD_VARIABLES, BertTask


class SavedRun(base.Format):
  """The logdir of one of these tasks, so that what was pretrained here can be fine-tuned."""

  @functools.cached_property
  def _run(self) -> Run:
    logdir = Logdir(str(self.source.path))
    return Run(Experiment.FromJson(logdir.Config(), str(logdir.config)), logdir)

  @functools.cached_property
  def _task(self) -> BertTask:
    return cast(BertTask, base_layer.Outline(self._run.TaskParams()))

  @property
  def task_class(self) -> type[BertTask]:
    return self._run.experiment.task.cls

  def ReadShape(self) -> Shape:
    if freezing.Frozen(self._task):
      raise errors.NotSupportedError(
        f'{self.source.name} holds only LoRA adapters. Start from the model that they adapt.'
      )
    return attrs.evolve(
      Shape.Of(self._task.params), vocab_size=self._task.encoder.params.vocab_size
    )

  def TokenizerParams(self) -> hyperparams.Params:
    p = self._run.experiment.task.codec.tokenizer.Copy()
    path = self.source.Require(f'control/assets/tokenizer{p.cls.SUFFIX}')
    return p.Set(path=str(path.absolute()))

  def ConfigureHead(self, p: hyperparams.Params) -> None:
    if 'labels' in p.codec:
      p.codec.labels.names = self._task.label_names
    if 'mean_pooling' in p:
      p.mean_pooling = self._task.params.mean_pooling

  def ConfigureEmbedder(self, p: hyperparams.Params) -> None:
    if isinstance(self._task, Embedder):
      names = ['pooling', 'include_prompt', 'after_pooling', 'normalize', 'truncate_dim']
      hyperparams.CopyFieldsSubsetTo(self._run.experiment.task, p, names)
      p.codec.prompt = self._task.codec.prompt
      if 'passage_prompt' in p.codec:
        p.codec.passage_prompt = getattr(self._task.params.codec, 'passage_prompt', None)

  def AllRules(self, task: BertTask) -> Layout:
    reader = self._run.ChooseCheckpoint()
    if reader is None:
      raise errors.NotFoundError(f'{self.source.name} has no checkpoint yet.')
    root, added = self._task.params.name, freezing.AddedNames(task)
    rules = [
      Rule(path, f'{root}/{weights.Name(var).partition("/")[2]}')
      for path, var in task.vars.FlattenItems()
      if weights.Name(var) not in added
    ]
    unused = [
      re.escape(name)
      for name in reader.shapes
      if not restore.IsWeight(name) or re.search(f'{HEAD_VARIABLES}|/after_pooling', name)
    ]
    return Layout(reader, rules, unused)
