"""What each mode of the trainer does."""

from collections.abc import Callable

from zoo._commands import describing, jobs, studies, using
from zoo._commands.request import Request
from zoo.core import errors

_MODES: dict[str, Callable[[Request], int | None]] = {
  'sync': jobs.RunJobs,
  'async': jobs.RunJobs,
  'list_models': describing.ListModels,
  'inspect_model': describing.InspectModel,
  'inspect_params': describing.InspectParams,
  'inspect_evaler': describing.InspectDatasets,
  'inspect_decoder': describing.InspectDatasets,
  'check_data': describing.CheckData,
  'predict': using.AnswerLines,
  'score': using.AnswerLines,
  'average': using.Average,
  'sweep': studies.Sweep,
  'compare': studies.Compare,
  'export': using.Export,
  'write_inference_graph': using.Export,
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
  return _MODES[request.mode](request) or 0
