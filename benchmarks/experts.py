"""Times a training step of `CharSmall` with 2 and with 16 experts, at top-2, under Adam.

python benchmarks/experts.py DATA_DIR    # It holds Shakespeare's input.txt.
"""

import itertools
import json
import statistics
import sys
import tempfile

import zoo

STEPS, WARM_UP = 40, 10


def SecondsAStep(num_experts: int, data_dir: str) -> float:
  overrides = {
    'task.decoder.*.experts_tpl': 'MixtureOfExperts',
    'task.decoder.*.experts_tpl.num_experts': num_experts,
    'train.optimizer': 'Adam',
    'train.max_steps': STEPS,
    'train.summary_interval_steps': 1,
    'task.eval.samples_per_summary': 4,
    'task.eval.start_decoder_after': 2 * STEPS,
  }
  with tempfile.TemporaryDirectory() as logdir:
    zoo.Train('lm.shakespeare.CharSmall', logdir, overrides=overrides, data_dir=data_dir)
    with open(f'{logdir}/train/metrics.jsonl') as rows:
      times = [json.loads(row)['seconds'] for row in rows][WARM_UP:]
  return statistics.median(end - start for start, end in itertools.pairwise(times))


if __name__ == '__main__':
  few, many = (SecondsAStep(count, sys.argv[1]) for count in (2, 16))
  print(f'2 experts: {few:.3f} s a step. 16 experts: {many:.3f} s, or {many / few:.2f} times that.')
