"""What each mode of the trainer does."""

import importlib
import logging
from typing import NamedTuple

from zoo import _built_in
from zoo._commands.request import Request
from zoo.core import errors
from zoo.core.runners import interrupts
from zoo.core.system import loading

_log = logging.getLogger(__name__)


class Mode(NamedTuple):
  """`function` is named with its module, which may need TensorFlow and so is not yet imported."""

  function: str
  description: str


MODES = {
  'sync': Mode('jobs.RunJobs', 'Trains or resumes, or runs another --job. This is the default.'),
  'async': Mode('jobs.RunJobs', "Lingvo's other mode of training, which here does what sync does."),
  'predict': Mode('using.AnswerLines', 'Answers each line, or each row of a table.'),
  'evaluate': Mode('using.Evaluate', 'Scores the model on the files of --input.'),
  'report': Mode('studies.Report', "Writes a run's curves, scores and errors as one HTML file."),
  'score': Mode('using.AnswerLines', 'Gives the log-probability of each input, tab and answer.'),
  'average': Mode('using.Average', 'Averages checkpoints.'),
  'sweep': Mode('studies.Sweep', 'Trains over a grid of params, and compares the runs.'),
  'back_translate': Mode(
    'teaching.BackTranslate', 'Trains a translation model on pairs and on unpaired text.'
  ),
  'distill': Mode('teaching.Distill', "Trains a model on its data and on a teacher's answers."),
  'compare': Mode('studies.Compare', 'Compares the logdirs named after it, and tests differences.'),
  'export': Mode(
    'using.Export', 'Writes the model for TensorFlow, LiteRT, CTranslate2 or Transformers.'
  ),
  'write_inference_graph': Mode('using.Export', 'Exports a SavedModel into the logdir.'),
  'list_models': Mode('describing.ListModels', 'Lists the keys that --model takes.'),
  'find_params': Mode('describing.FindParams', 'Lists the params that match the words after it.'),
  'inspect_params': Mode('describing.InspectParams', 'Prints the whole config.'),
  'inspect_model': Mode('describing.InspectModel', 'Prints parameters, FLOPs and memory by layer.'),
  'inspect_evaler': Mode('describing.InspectDatasets', 'Lists the data sets to evaluate.'),
  'inspect_decoder': Mode('describing.InspectDatasets', 'Lists the data sets to decode.'),
  'check_data': Mode('describing.CheckData', 'Reads the data, and says what the model will get.'),
  'check_devices': Mode('checking.CheckDevices', "Tries each family on this machine's devices."),
}
_TRAINING = (
  'sync',
  'async',
  'sweep',
  'check_data',
  'inspect_params',
  'inspect_model',
  'find_params',
  'back_translate',
  'distill',
)
# The modes that each of these flags serves. Elsewhere it is refused, rather than ignored.
_FLAG_MODES = {
  'input': ('predict', 'score', 'evaluate', 'export', 'compare', *_TRAINING),
  'output': ('predict', 'score', 'export', 'write_inference_graph', 'sweep', 'compare', 'report'),
  'columns': (*_TRAINING, 'predict', 'evaluate'),
  'learning_rate': _TRAINING,
  'epochs': _TRAINING,
  'batch_size': (*_TRAINING, 'predict', 'score'),
  'input_format': ('predict',),
  'probabilities': ('predict',),
  'teacher': ('distill',),
  'unlabeled': ('back_translate', 'distill'),
  'rounds': ('back_translate',),
  'last': ('average',),
  'best': ('average',),
  'sweep': ('sweep',),
  'seeds': ('sweep',),
  'metrics': ('compare', 'sweep'),
  'plot': ('compare', 'sweep'),
}
_MODES_WITH_ARGUMENTS = ('compare', 'find_params')


def Execute(request: Request) -> int:
  """Runs the mode that is asked for, and returns the exit status."""
  if request.arguments and request.mode not in _MODES_WITH_ARGUMENTS:
    raise errors.BadValueError(
      f'{request.arguments[0]!r} is not a flag. Write flags as --name=value, and quote values with '
      'spaces or ";".'
    )
  for flag, modes in _FLAG_MODES.items():
    if getattr(request, flag) and request.mode not in modes:
      served = ' or '.join(each for each in modes[:4] if each != 'async')
      raise errors.BadValueError(f'--{flag} is for --mode={served}, not {request.mode}.')
  if request.engine != 'tensorflow':
    importlib.import_module(f'{__name__}.converted').AnswerLines(request)
    return 0
  if request.mode == 'list_models' and not request.model and _built_in.AreAllThereIs():
    _built_in.Print(_built_in.Docstrings())
    return 0
  module, _, function = MODES[request.mode].function.partition('.')
  try:
    return getattr(loading.Import(f'{__name__}.{module}'), function)(request) or 0
  except interrupts.Interrupted as stop:  # In a mode that trains several runs.
    _log.info('%s To go on, run the same command.', stop)
    return 128 + stop.signal_number
