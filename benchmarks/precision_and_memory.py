"""Measures recomputation's saving in memory, and the demo in each precision.

python benchmarks/precision_and_memory.py [recompute] [float32] [bfloat16] [float16]
"""

import json
import os
import pathlib
import subprocess
import sys
import tempfile

_TWELVE_LAYERS = (
  '*num_layers:6;*mdl_dim:128;*stack.hidden_dim:512;input.batching.batch_size:8192;'
  'train.max_steps:4;train.split_across_cores:False;task.eval.start_eval_after:9;'
  'task.eval.start_decoder_after:9'
)


def _TrainDemo(name: str, overrides: str) -> None:
  with tempfile.TemporaryDirectory() as logdir:
    flags = ['--model=mt.demo.Dates', f'--logdir={logdir}', f'--model_params_override={overrides}']
    process = subprocess.Popen(
      [sys.executable, '-m', 'zoo.trainer', *flags], stdout=subprocess.PIPE, text=True
    )
    scores = [line.strip() for line in process.stdout or () if line.startswith('exact_match')]
    peak = os.wait4(process.pid, 0)[2].ru_maxrss / 2**20
    first, *_, last = map(
      json.loads, pathlib.Path(logdir, 'train/metrics.jsonl').read_text().splitlines()
    )
  rate = (last['tokens'] - first['tokens']) / (last['seconds'] - first['seconds'])
  print(f'{name:16} {rate:8,.0f} tokens/s  peak {peak:.2f} GB', *scores, flush=True)


if __name__ == '__main__':
  for part in sys.argv[1:] or ('recompute', 'float32', 'bfloat16', 'float16'):
    if part == 'recompute':
      for flag in (False, True):
        _TrainDemo(
          f'recompute:{flag}', f'{_TWELVE_LAYERS};train.summary_interval_steps:1;*recompute:{flag}'
        )
    else:
      _TrainDemo(part, f'task.fprop_dtype:{part};train.eval_interval_steps:0')
