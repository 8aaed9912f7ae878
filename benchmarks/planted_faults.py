"""Plants faults in a copy of the source, one at a time, and checks that a test catches each.

python benchmarks/planted_faults.py
"""

import os
import pathlib
import shutil
import subprocess
import sys
import tempfile
from typing import NamedTuple

_ROOT = pathlib.Path(__file__).parents[1]
_LINGVO, _RESUME = 'tests/core/lingvo_cases_test.py', 'tests/core/runners/loop_test.py'
_TESTS_FAILED = 1


class Fault(NamedTuple):
  """Replacing `old` by `new` in the file should fail one of the `tests` that `keyword` selects."""

  path: str
  old: str
  new: str
  tests: str
  keyword: str = ''


FAULTS = {
  'a position sees the next': Fault(
    'core/transformer/masks.py',
    '> query_positions[:, None]',
    '> query_positions[:, None] + 1',
    'tests/core/public_layers_test.py',
    'Transformer',
  ),
  'packed documents see each other': Fault(
    'core/transformer/masks.py',
    'segment_ids[:, None, part, None], segment_ids[:, None, None, :]',
    '0 * segment_ids[:, None, part, None], 0 * segment_ids[:, None, None, :]',
    'tests/tasks/lm/model_test.py',
    'packed',
  ),
  'one mask cancels the other': Fault(
    'core/transformer/masks.py', 'reduce(tf.maximum', 'reduce(tf.minimum', _LINGVO, 'Transformer'
  ),
  'the warm-up is a step late': Fault(
    'core/schedule.py',
    '_Share(t + 1, 0, p.warmup_steps)',
    '_Share(t, 0, p.warmup_steps)',
    'tests/core/optimizer_test.py',
    'warmup',
  ),
  "Noam's rise is a step late": Fault(
    'core/schedule.py', 'rise = (t + 1) * (p.warmup', 'rise = t * (p.warmup', _LINGVO, 'schedule'
  ),
  'a resume repeats a batch': Fault(
    'core/data/example_input.py', "used, side='right'", "used, side='left'", _RESUME, 'same_bits'
  ),
  "Adam's powers are not saved": Fault(
    'core/nn/optimizers/base.py', 'return self._shared | {', 'return {', _RESUME, 'same_bits'
  ),
  'a resume forgets the best score': Fault(
    'core/runners/run_state.py', "**saved.get('standing', {})", '', _RESUME, 'best_score'
  ),
  "T5's gates are swapped": Fault(
    'tasks/t5/rules.py',
    "wi_1/kernel', f'{dense}/wi_0",
    "wi_0/kernel', f'{dense}/wi_1",
    'tests/tasks/t5/hugging_face_test.py',
  ),
  "GPT-2's square output matrix is transposed": Fault(
    'core/importing/stacks.py',
    'style.Axes("(n h)", "d")',
    'PYTORCH.Axes("(n h)", "d")',
    'tests/tasks/lm/importer_test.py',
    'logits',
  ),
}


def _IsCaught(fault: Fault, copy: pathlib.Path) -> bool:
  source = (_ROOT / fault.path).read_text()
  if source.count(fault.old) != 1:
    sys.exit(f'{fault.path} does not hold {fault.old!r} once. Bring the fault up to date.')
  (copy / fault.path).write_text(source.replace(fault.old, fault.new))
  command = [sys.executable, '-B', '-m', 'pytest', '-x', fault.tests, '-k', fault.keyword]
  environment = os.environ | {'PYTHONPATH': str(copy)}
  done = subprocess.run(command, cwd=copy, env=environment, capture_output=True, text=True)
  (copy / fault.path).write_text(source)
  print(*(line for line in done.stdout.splitlines() if line.startswith('FAILED')), file=sys.stderr)
  return done.returncode == _TESTS_FAILED


def Main() -> None:
  with tempfile.TemporaryDirectory() as folder:
    left_out = shutil.ignore_patterns('.*', '__pycache__', 'bazel-*', 'runs')
    copy = shutil.copytree(_ROOT, pathlib.Path(folder, 'copy'), symlinks=True, ignore=left_out)
    caught = {name: _IsCaught(fault, copy) for name, fault in FAULTS.items()}
  for name, result in caught.items():
    print('caught' if result else 'MISSED', name)
  sys.exit(not all(caught.values()))


if __name__ == '__main__':
  Main()
