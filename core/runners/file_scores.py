"""Scoring a model on any files, under a name that no other set's results have."""

import contextlib
import logging
import pathlib
import re
from collections.abc import Sequence

import attrs

from zoo.core import data, errors, hyperparams
from zoo.core.config import tree
from zoo.core.config.overrides import Override
from zoo.core.data import tables
from zoo.core.runners import error_summary, evaluation, experiment
from zoo.core.runners.run import Run
from zoo.core.system import files
from zoo.core.training.cluster import Cluster

_log = logging.getLogger(__name__)
_LONGEST_NAME = 40


@attrs.frozen
class Evaluation:
  """How a model did on some files.

  Attributes:
    scores: From evaluation and decoding.
    tables: The CSV files that were written, by names such as `predictions` and `classes`.
  """

  scores: dict[str, float]
  tables: dict[str, pathlib.Path]


def Evaluate(run: Run, paths: Sequence[pathlib.Path], columns: Sequence[str] = ()) -> Evaluation:
  """Reads the files as Dev is read, and scores all of them with the weights that predict."""
  for path in paths:
    if not path.exists():
      raise errors.NotFoundError(f'There is no file {path}.')
  params = _InputOfFiles(run, paths, columns)
  run = Run(_Unlimited(run, any(map(tables.Format, paths))), run.logdir, run.data_dir)
  task = run.LoadTask()
  source = task.CreateInput(params)
  name = _Name(run, paths, source.Check(training=False))
  scores: dict[str, float] = {}
  for kind in evaluation.KindsFor(task):
    job = kind(task, source, name, run, Cluster(), 'follower')
    with files.Writing(run.logdir.path), contextlib.closing(job.events):
      scores |= job()
    job.RequireFinite()
  step = int(task.clock.step)
  error_summary.Log(run.logdir, name, step)
  _log.info('The results are in %s.', run.logdir.path / job.name)
  written = job.events.folder.glob(f'*-{step:08d}.csv')
  scores.pop('num_samples_in_batch', None)
  return Evaluation(scores, {path.name.partition('-')[0]: path for path in sorted(written)})


def TableCorpus(run: Run) -> hyperparams.Params | None:
  """The corpus by whose columns and encoding a table is read for this model, if it reads any."""
  corpus = _CorpusFor(run, is_table=True) if run.has_codec else None
  return corpus if corpus is not None and issubclass(corpus.cls, tables._Columns) else None


def _Template(run: Run) -> hyperparams.Params:
  for name in ('Dev', 'Test', 'Train', *run.experiment.datasets):
    if name in run.experiment.datasets:
      return run.InputParams(name)
  p = data.ExampleInput.Params().Set(corpus=None)
  return p.Set(batching=run.experiment.task.decode.batching.Copy()) if run.has_codec else p


def _CorpusFor(run: Run, is_table: bool) -> hyperparams.Params | None:
  """The model's own corpus if that reads files of this kind, or else its codec's usual one."""
  template = _Template(run)
  if 'corpus' not in template:
    return None
  own = template.corpus[0] if isinstance(template.corpus, list | tuple) else template.corpus
  usual = run.experiment.task.codec.cls._UsualCorpus(is_table)
  if own is not None:
    is_users = not own.cls.__module__.startswith('zoo.')
    reads_files = any(name in own for name in ('files', 'folder', 'images'))
    suits = issubclass(own.cls, tables._Columns) == is_table or issubclass(own.cls, usual.cls)
    if is_users or (reads_files and suits):
      return own
    hyperparams.CopyFieldsSubsetTo(own, usual, ['encoding', 'tag'])
  tree.StampPaths(usual, 'input.corpus')
  return usual


def _InputOfFiles(
  run: Run, paths: Sequence[pathlib.Path], columns: Sequence[str]
) -> hyperparams.Params:
  p, names = _Template(run), [str(path.absolute()) for path in paths]
  if 'file_pattern' in p and isinstance(p.file_pattern, str) and not columns:
    return p.Set(file_pattern=f'{p.file_pattern.partition(":")[0]}:{",".join(names)}')
  is_table = bool(columns) or any(map(tables.Format, paths))
  own = _CorpusFor(run, is_table) if run.has_codec else None
  corpus = None if own is None else own.Instantiate()._OnFiles(names)
  if corpus is None:
    raise errors.NotSupportedError(
      f'The input of {run.experiment.key} has no param for its files. Give its corpus a param '
      'named files, or give the model a data set for them and use --job=evaler_once_<Dataset>.'
    )
  if columns:
    if 'columns' not in corpus:
      raise errors.BadValueError(f'Columns are given, but {corpus.cls.__name__} reads no table.')
    corpus.columns = list(columns)
  if corpus.cls.__module__.startswith('zoo.'):
    p.split = 'input'  # It only heads the account of the files.
  return p.Set(corpus=corpus.Set(exclude=[], download=None), holdout=None, data_dir='')


def _Unlimited(run: Run, has_answers: bool) -> experiment.Experiment:
  """Scores every example, unless this command sets a limit. Those of training were for Dev.

  From running text, a model still decodes only its few samples.
  """
  whole = run.experiment.With([])
  given = {re.split(r'[.*]', each.key)[-1] for each in _NewOverrides(run)}
  if 'samples_per_summary' not in given:
    whole.task.eval.samples_per_summary = 0
  if has_answers and 'decoder_samples_per_summary' not in given:
    whole.task.eval.decoder_samples_per_summary = None
  return whole


def _NewOverrides(run: Run) -> list[Override]:
  """Those that the run was not trained with."""
  saved = run.logdir.ReadConfig()
  earlier = set(map(str, experiment.SavedOverrides(saved, ''))) if saved else set()
  return [each for each in run.experiment.overrides if str(each) not in earlier]


def _Name(run: Run, paths: Sequence[pathlib.Path], data_digest: str) -> str:
  """The first file's name, and a digest of the examples and of what the command has changed."""
  changes = map(str, _NewOverrides(run))
  stem = re.sub(r'\W+', '_', paths[0].absolute().name.partition('.')[0].lower())
  return f'{stem[:_LONGEST_NAME]}_{files.Digest(data_digest, *changes)[:8]}'
