"""Trains, evaluates and runs a registered model.

zoo-trainer --model=mt.demo.Dates
zoo-trainer --logdir=runs/mt.demo.Dates --mode=predict
zoo-trainer --mode=compare runs/a runs/b
"""

import importlib
import os
import signal
import sys
from collections.abc import Sequence
from typing import Any

from absl import flags

import zoo
from zoo import _built_in, _commands
from zoo.core import errors
from zoo.core.runners import interrupts
from zoo.core.system import loading, process, progress

MODES = (
  'sync',
  'async',
  'list_models',
  'inspect_model',
  'inspect_params',
  'inspect_evaler',
  'inspect_decoder',
  'check_data',
  'predict',
  'score',
  'average',
  'sweep',
  'compare',
  'export',
  'write_inference_graph',
)

FLAGS = flags.FLAGS
flags.DEFINE_string('model', None, 'A registry key, such as mt.demo.Dates.')
flags.DEFINE_string(
  'logdir', None, 'The folder of the run, by default runs/<model>. Running again resumes.'
)
flags.DEFINE_string(
  'data_dir', None, "Where the model's files are, by default as the logdir remembers."
)
flags.DEFINE_multi_string('model_params_override', [], 'Changes to params: "task.a.b:1;input.c:2".')
flags.DEFINE_string('model_params_file_override', None, 'A file of such changes.')
flags.DEFINE_enum('mode', 'sync', MODES, 'What to do; sync and async run the jobs.')
flags.DEFINE_list(
  'job',
  ['trainer'],
  'trainer, controller, evaler_<Dataset>, decoder_<Dataset>, evaler_once_<Dataset>[@step], '
  'decoder_once_<Dataset>[@step].',
)
flags.DEFINE_string('input', None, 'The file to predict or score, by default standard input.')
flags.DEFINE_string('output', None, 'Where results or an export go, by default standard output.')
flags.DEFINE_enum(
  'format', 'saved_model', ('saved_model', 'ctranslate2', 'huggingface'), 'What to export.'
)
flags.DEFINE_enum(
  'quantization', 'float32', ('float32', 'int8'), "The weights of CTranslate2's export or engine."
)
flags.DEFINE_enum('engine', 'tensorflow', ('tensorflow', 'ctranslate2'), 'What predicts.')
flags.DEFINE_integer('last', None, 'Averages this many of the newest checkpoints.', 1)
flags.DEFINE_integer('best', None, 'Averages this many of the best checkpoints.', 1)
flags.DEFINE_multi_string('sweep', [], 'An axis of a sweep: "key:[1,2,3]". It may be repeated.')
flags.DEFINE_list('seeds', [], 'A sweep trains each point with each of these.')
flags.DEFINE_list('metrics', [], 'The Dev metrics to compare, by default all.')
flags.DEFINE_string('plot', None, "A picture of a comparison's curves, such as curves.png.")
flags.DEFINE_list('devices', [], 'Such as GPU:0,GPU:1; by default every GPU, or the CPU.')
flags.DEFINE_enum('run_locally', None, ('cpu', 'gpu'), "Lingvo's way to choose devices.")
flags.DEFINE_integer('worker_gpus', None, 'Uses the first so many GPUs.', 0)
flags.DEFINE_integer('saver_max_to_keep', None, 'How many of the newest checkpoints stay.', 1)
flags.DEFINE_bool('profile_steps', False, 'Records a TensorBoard profile of a few training steps.')
_SHORT_FORMS = [
  flags.DEFINE_integer('beam_size', None, 'Decodes by beam search; 1 is greedy.'),
  flags.DEFINE_float('length_penalty', None, 'Divides beam scores by the length to this power.'),
  flags.DEFINE_float('temperature', None, 'Decodes by sampling at this temperature.'),
  flags.DEFINE_integer('top_k', None, 'Samples from this many tokens.'),
  flags.DEFINE_float('top_p', None, 'Samples from the fewest tokens with this much probability.'),
  flags.DEFINE_integer('seed', None, 'Seeds training or, in any other job, sampling.'),
  flags.DEFINE_integer('n_best', None, 'Writes this many outputs a line, each with its score.'),
  flags.DEFINE_integer('max_new_tokens', None, 'The longest output.'),
  flags.DEFINE_multi_string('stop', None, "Ends a language model's output at this text."),
  flags.DEFINE_bool('reverse', None, 'Uses the backward half of a round-trip model.'),
  flags.DEFINE_enum(
    'weights', None, ('newest', 'best', 'average'), "Which of the logdir's weights to use."
  ),
]


def Main(argv: Sequence[str] | None = None) -> int:
  """Runs the command line, and returns its exit status."""
  arguments = ['zoo-trainer', *(sys.argv[1:] if argv is None else argv)]
  if {'--help', '-h', '--helpfull', '--helpshort'} & set(arguments):
    print(__doc__, FLAGS.module_help(sys.modules[__name__]).replace(f'{__name__}:', 'Flags:'))
    return 0
  if '--version' in arguments:
    print('paramzoo', zoo.__version__)
    return 0
  try:
    with progress.ShowMessages(), interrupts.PromptCtrlC():
      return _Run(arguments)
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


def _Run(arguments: list[str]) -> int:
  FLAGS.unparse_flags()
  unknown = FLAGS(arguments, known_only=True)
  if os.getcwd() not in sys.path:
    sys.path.append(os.getcwd())
  process.Tune()
  is_saved = FLAGS.logdir and os.path.exists(os.path.expanduser(FLAGS.logdir))
  if FLAGS.model and not is_saved:  # A saved run's model may be one that no module has now.
    _built_in.RefuseIfMistyped(FLAGS.model)
  folders: list[str] = []
  if len(unknown) > 1:
    _ImportOtherFlags()
    if (folders := FLAGS(unknown)[1:]) and FLAGS.mode != 'compare':
      raise errors.BadValueError(
        f'{folders[0]!r} is not a flag. Write flags as --name=value, and quote values with spaces '
        'or ";".'
      )
  values: dict[str, Any] = {name: FLAGS[name].value for name in _commands.Request.FlagNames()}
  return _commands.Execute(
    _commands.Request(
      **values,
      short_forms={each.name: each.value for each in _SHORT_FORMS},
      folders=folders,
    )
  )


def _ImportOtherFlags() -> None:
  """absl's logging has flags, and a user's module may define some of its own."""
  importlib.import_module('absl.logging')
  if FLAGS.model and FLAGS.model not in _built_in.Docstrings():
    loading.Import('zoo.model_registry').GetClass(FLAGS.model)


if __name__ == '__main__':
  sys.exit(Main())
