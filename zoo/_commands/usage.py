"""The text of `--help`."""

import textwrap
from collections.abc import Mapping

from absl import flags

from zoo import _commands

_WIDTH, _INDENT = 100, 26
_GROUPS = {
  'The model': 'model logdir mode model_task_name model_params_override model_params_file_override',
  'Data and results': 'data_dir input columns output',
  'Training': 'source learning_rate epochs batch_size seed job saver_max_to_keep profile_steps',
  'Predicting and evaluating': 'weights input_format probabilities engine',
  'Generating text': 'beam_size length_penalty temperature top_k top_p n_best max_new_tokens stop '
  'reverse',
  'Recognizing speech': 'language translate timestamps',
  'Back-translating and distilling': 'unlabeled rounds teacher',
  'Sweeping and comparing': 'sweep seeds metrics plot',
  'Averaging and exporting': 'last best format quantization',
  'Devices': 'devices run_locally worker_gpus',
}


def Text(introduction: str, known: Mapping[str, flags.Flag]) -> str:
  lines = [introduction, 'Modes, for --mode:']
  lines += [_Entry(name, mode.description) for name, mode in _commands.MODES.items()]
  for title, names in _GROUPS.items():
    lines += ['', f'{title}:']
    lines += [_Entry(f'--{name}', _Description(known[name])) for name in names.split()]
  return '\n'.join(lines)


def _Description(flag: flags.Flag) -> str:
  text = (flag.help or '').partition(';\n')[0]  # absl adds a line to a flag that may be repeated.
  return text.partition('>: ')[2] if flag.name == 'mode' else text


def _Entry(name: str, description: str) -> str:
  start = f'  {name}  '.ljust(_INDENT)
  return textwrap.fill(description, _WIDTH, initial_indent=start, subsequent_indent=' ' * _INDENT)
