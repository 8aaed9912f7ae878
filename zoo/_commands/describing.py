"""The modes that describe a model or its data."""

import shutil

from zoo import _built_in, model_registry
from zoo._commands.request import Request
from zoo.core import errors
from zoo.core.config import finding
from zoo.core.runners import data_report, inspection
from zoo.core.system import files, progress


def ListModels(request: Request) -> None:
  if request.model:
    model_registry.GetClass(request.model)
  classes = model_registry.GetAllRegisteredClasses()
  _built_in.Print({key: cls.__doc__ or '' for key, cls in classes.items()})


def InspectModel(request: Request) -> None:
  outline = request.FindConfig().Outline()
  parts = inspection.CostsByLayer, inspection.MemoryByReplicas, inspection.ListVariables
  progress.Print(*(part(outline) for part in parts), end='')


def InspectParams(request: Request) -> None:
  run = request.FindConfig()
  run.Outline()
  experiment = run.experiment
  texts = {name: experiment.ModelParams(name).ToText() for name in experiment.datasets}
  progress.Print(texts.get('Train') or experiment.model.ToText(), end='')
  if request.logdir:
    with files.Writing(run.logdir.path):
      for name, text in texts.items():
        files.WriteWhole(run.logdir.path / f'{name.lower()}-params.txt', text)


def FindParams(request: Request) -> None:
  if not request.arguments:
    raise errors.BadValueError('Give a word to look for, as in: --mode=find_params warmup')
  roots, width = request.FindConfig().experiment.Roots(), shutil.get_terminal_size().columns
  progress.Print(finding.Search(roots, request.arguments, width))


def InspectDatasets(request: Request) -> None:
  run = request.FindConfig()
  serves = request.mode == 'inspect_evaler' or run.Outline().can_decode
  print(','.join(sorted(name.lower() for name in run.experiment.datasets if serves)))


def CheckData(request: Request) -> None:
  progress.Print(data_report.Report(request.FindConfig()), end='')
