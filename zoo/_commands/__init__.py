"""What each mode of the trainer does."""

import importlib

from zoo import _built_in
from zoo._commands.request import Request
from zoo.core import errors
from zoo.core.system import loading

# The module and the function of each mode. Most modules need TensorFlow, so they are not imported.
_MODES = {
  'sync': 'jobs.RunJobs',
  'async': 'jobs.RunJobs',
  'list_models': 'describing.ListModels',
  'inspect_model': 'describing.InspectModel',
  'inspect_params': 'describing.InspectParams',
  'inspect_evaler': 'describing.InspectDatasets',
  'inspect_decoder': 'describing.InspectDatasets',
  'check_data': 'describing.CheckData',
  'predict': 'using.AnswerLines',
  'score': 'using.AnswerLines',
  'average': 'using.Average',
  'sweep': 'studies.Sweep',
  'compare': 'studies.Compare',
  'export': 'using.Export',
  'write_inference_graph': 'using.Export',
}
# The modes that each of these flags serves. Elsewhere it is refused, rather than ignored.
_FLAG_MODES = {
  'input': ('predict', 'score', 'export'),
  'output': ('predict', 'score', 'export', 'write_inference_graph', 'sweep', 'compare'),
  'last': ('average',),
  'best': ('average',),
  'sweep': ('sweep',),
  'seeds': ('sweep',),
  'metrics': ('compare', 'sweep'),
  'plot': ('compare', 'sweep'),
}


def Execute(request: Request) -> int:
  for flag, modes in _FLAG_MODES.items():
    if getattr(request, flag) and request.mode not in modes:
      raise errors.BadValueError(f'--{flag} is for --mode={modes[0]}, not {request.mode}.')
  if request.engine != 'tensorflow':
    importlib.import_module(f'{__name__}.converted').AnswerLines(request)
    return 0
  if request.mode == 'list_models' and not request.model and _built_in.AreAllThereIs():
    _built_in.Print(_built_in.Docstrings())
    return 0
  module, _, function = _MODES[request.mode].partition('.')
  return getattr(loading.Import(f'{__name__}.{module}'), function)(request) or 0
