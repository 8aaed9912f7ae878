"""Trains, evaluates and runs a registered model.

zoo-trainer --model=mt.demo.Dates
zoo-trainer --logdir=runs/mt.demo.Dates --mode=predict
zoo-trainer --model=bert.finetune.Classifier --input=tickets.csv --columns=Text,Category
zoo-trainer --mode=compare runs/a runs/b
"""

import difflib
import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

from absl import flags

import zoo
from zoo import _built_in, _commands
from zoo._commands import usage
from zoo.core import errors
from zoo.core.runners import interrupts
from zoo.core.system import loading, process, progress

MODES = tuple(_commands.MODES)

FLAGS = flags.FLAGS
flags.DEFINE_string(
  'model',
  None,
  'The model: a registry key, such as mt.demo.Dates. Except to train, it may also be a hub name '
  'or a folder.',
)
flags.DEFINE_string(
  'logdir', None, 'The folder of the run, by default runs/<model>. Running again resumes.'
)
flags.DEFINE_string(
  'data_dir', None, 'The folder of the data files, by default the one that the logdir remembers.'
)
flags.DEFINE_multi_string('model_params_override', [], 'Changes to params: "task.a.b:1;input.c:2".')
flags.DEFINE_string(
  'model_params_file_override',
  None,
  'A file of changes to params, written as for --model_params_override.',
)
flags.DEFINE_enum('mode', 'sync', MODES, 'What to do. The default, sync, trains or resumes.')
flags.DEFINE_list(
  'job',
  ['trainer'],
  "Lingvo's jobs to run: trainer, controller, evaler_<Dataset>, decoder_<Dataset>, "
  'evaler_once_<Dataset>[@step] or decoder_once_<Dataset>[@step].',
)
flags.DEFINE_string(
  'input',
  None,
  'The file to train on, evaluate on, predict or score. Commas separate aligned files.',
)
flags.DEFINE_string(
  'output', None, 'The file or folder to write results, a report or an export to.'
)
flags.DEFINE_enum(
  'format',
  'saved_model',
  ('saved_model', 'litert', 'ctranslate2', 'huggingface', 'peft'),
  'The format of an export.',
)
flags.DEFINE_enum(
  'quantization',
  'float32',
  ('float32', 'int8'),
  'The type of the weights, for LiteRT or CTranslate2.',
)
flags.DEFINE_integer('last', None, 'Averages this many of the newest checkpoints.', 1)
flags.DEFINE_integer('best', None, 'Averages this many of the best checkpoints.', 1)
flags.DEFINE_multi_string('sweep', [], 'An axis of a sweep: "key:[1,2,3]". It may be repeated.')
flags.DEFINE_list('seeds', [], 'The seeds with which a sweep trains each of its points.')
flags.DEFINE_list('metrics', [], 'The Dev metrics to compare, by default all.')
flags.DEFINE_string('plot', None, "A file to draw a comparison's curves in, such as curves.png.")
flags.DEFINE_list(
  'devices', [], 'The devices to use, such as GPU:0,GPU:1; by default every GPU, or else the CPU.'
)
flags.DEFINE_enum('run_locally', None, ('cpu', 'gpu'), "Lingvo's way to choose devices.")
flags.DEFINE_integer('worker_gpus', None, 'The number of GPUs to use, counted from the first.', 0)
flags.DEFINE_integer('saver_max_to_keep', None, 'How many of the newest checkpoints are kept.', 1)
flags.DEFINE_bool('profile_steps', False, 'Records a TensorBoard profile of a few training steps.')
_SHORT_FORMS = [
  flags.DEFINE_integer(
    'beam_size', None, 'Decodes by beam search with this many hypotheses; 1 is greedy.'
  ),
  flags.DEFINE_float('length_penalty', None, 'Divides beam scores by the length to this power.'),
  flags.DEFINE_float('temperature', None, 'Decodes by sampling at this temperature.'),
  flags.DEFINE_integer('top_k', None, 'Samples only from this many of the likeliest tokens.'),
  flags.DEFINE_float(
    'top_p', None, 'Samples only from the fewest tokens whose probabilities reach this.'
  ),
  flags.DEFINE_integer('seed', None, 'The seed of training or, in any other job, of sampling.'),
  flags.DEFINE_integer(
    'n_best', None, 'Writes this many outputs for each input, each with its score.'
  ),
  flags.DEFINE_integer('max_new_tokens', None, 'The most tokens in an output.'),
  flags.DEFINE_multi_string('stop', None, "Ends a language model's output at this text."),
  flags.DEFINE_bool('reverse', None, 'Uses the backward half of a round-trip model.'),
  flags.DEFINE_enum(
    'weights', None, ('newest', 'best', 'average'), "Which of the logdir's weights to use."
  ),
]

# Users' modules may define flags of these names, so these get only the arguments that are left.
_OWN = flags.FlagValues()
flags.DEFINE_string('source', None, 'The pretrained model to start from.', _OWN)
flags.DEFINE_float('learning_rate', None, 'The peak learning rate.', flag_values=_OWN)
flags.DEFINE_float('epochs', None, 'The number of passes over the training data.', flag_values=_OWN)
flags.DEFINE_integer(
  'batch_size',
  None,
  'The examples in a batch or, for models that generate text, the tokens.',
  1,
  flag_values=_OWN,
)
flags.DEFINE_list(
  'columns', [], "The names of a table's input columns, then that of the label or the target.", _OWN
)
flags.DEFINE_enum(
  'input_format',
  None,
  ('lines', 'csv', 'tsv', 'jsonl'),
  'The format of --input, whatever its file name says.',
  _OWN,
)
flags.DEFINE_bool('probabilities', False, "Adds each class's probability to a table.", _OWN)
flags.DEFINE_enum(
  'engine', 'tensorflow', ('tensorflow', 'ctranslate2'), 'The engine that predicts.', _OWN
)
flags.DEFINE_list(
  'unlabeled',
  [],
  "The lines for a teacher to answer. To back-translate: text in the target's language, then any "
  "in the source's; by default mono.tgt and mono.src of --data_dir.",
  _OWN,
)
flags.DEFINE_integer(
  'rounds', None, 'The rounds of back-translation, by default 1.', 1, flag_values=_OWN
)
flags.DEFINE_string('teacher', None, 'The logdir or pretrained model to distill.', _OWN)
flags.DEFINE_string('model_task_name', None, 'The task of a multi-task run to use.', _OWN)
_SHORT_FORMS += [
  flags.DEFINE_string(
    'language',
    None,
    'The language that Whisper hears, such as de; by default it is detected.',
    _OWN,
  ),
  flags.DEFINE_bool(
    'translate', None, 'Makes Whisper write English, whatever language is spoken.', _OWN
  ),
  flags.DEFINE_bool(
    'timestamps', None, 'Makes Whisper give the times of each segment, as subtitles need.', _OWN
  ),
]


def Main(argv: Sequence[str] | None = None) -> int:
  """Runs the `zoo-trainer` command, and returns its exit status.

  Args:
    argv: The flags, without the program's name; None for those of the process.
  """
  arguments = ['zoo-trainer', *(sys.argv[1:] if argv is None else argv)]
  if {'--help', '-h', '--helpfull', '--helpshort'} & set(arguments):
    print(usage.Text(__doc__, _Flags()))
    return 0
  if '--version' in arguments:
    print('paramzoo', zoo.__version__)
    return 0
  try:
    with progress.ShowMessages(), interrupts.PromptCtrlC():
      return _commands.Execute(_Parse(arguments))
  except (errors.UserError, flags.Error) as error:
    print(errors.Printable(str(error)), file=sys.stderr)
    return 1
  except KeyboardInterrupt:
    return 128 + signal.SIGINT
  except BrokenPipeError:
    os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    return 128 + signal.SIGPIPE
  except OSError as error:
    if not error.strerror:
      raise
    print(
      errors.Printable(f'{error.filename or "zoo-trainer"}: {error.strerror}.'), file=sys.stderr
    )
    return 1


def _Flags() -> dict[str, flags.Flag]:
  return {name: values[name] for values in (FLAGS, _OWN) for name in values}


def _Parse(arguments: list[str]) -> _commands.Request:
  FLAGS.unparse_flags()
  _OWN.unparse_flags()
  left = FLAGS(arguments, known_only=True)
  if os.getcwd() not in sys.path:
    sys.path.append(os.getcwd())
  process.Tune()
  is_saved = FLAGS.logdir and os.path.exists(os.path.expanduser(FLAGS.logdir))
  if FLAGS.model and not is_saved:  # A saved run's model may be one that no module has now.
    _built_in.RefuseIfMistyped(FLAGS.model)
  if len(left) > 1:
    _ImportOtherFlags()
    left = FLAGS(left, known_only=True)
  try:
    left = _OWN(left)
  except flags.UnrecognizedFlagError as error:
    near = difflib.get_close_matches(error.flagname, _Flags(), 2)
    hint = f'Did you mean: {" or ".join(near)}?' if near else '--help lists the flags.'
    raise errors.BadValueError(f'Unknown command line flag {error.flagname!r}. {hint}') from None
  known = _Flags()
  values: dict[str, Any] = {name: known[name].value for name in _commands.Request.FlagNames()}
  short_forms = {each.name: each.value for each in _SHORT_FORMS}
  return _commands.Request(**values, short_forms=short_forms, arguments=left[1:])


def _ImportOtherFlags() -> None:
  """absl's logging has flags, and a user's module may define some of its own."""
  importlib.import_module('absl.logging')
  model = FLAGS.model
  if model and model not in _built_in.Docstrings() and not _built_in.IsPretrainedName(model):
    loading.Import('zoo.model_registry').GetClass(model)


if __name__ == '__main__':
  sys.exit(Main())
