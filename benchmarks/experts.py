"""Times a training step of `CharSmall` with 2 and with 16 experts, at top-2, under Adam.

python benchmarks/experts.py

A batch is 2,048 random characters. The two models take turns, so both meet the same load.
"""

import time

import numpy as np

from zoo import model_registry
from zoo.core import base_model, py_utils

STEPS, WARM_UP = 14, 2
COUNTS = (2, 16)


def Task(num_experts: int) -> base_model.BaseTask:
  overrides = {
    'task.*.experts_tpl': 'MixtureOfExperts',
    'task.*.experts_tpl.num_experts': num_experts,
    'train.optimizer': 'Adam',
    'train.max_steps': STEPS,
  }
  return model_registry.GetParams('lm.shakespeare.CharSmall', 'Train', overrides).task.Instantiate()


def Seconds(task: base_model.BaseTask, batch: py_utils.NestedMap) -> tuple[float, float]:
  """Of one step: on the clock, and of the processor."""
  clock, processor = time.perf_counter(), time.process_time()
  task.TrainStep(batch)
  return time.perf_counter() - clock, time.process_time() - processor


def Main() -> None:
  tasks = list(map(Task, COUNTS))
  ids = np.random.default_rng(0).integers(4, 69, [8, 257], np.int32)
  ones = np.ones([8, 256], np.float32)
  batch = py_utils.NestedMap(ids=ids[:, :-1], labels=ids[:, 1:], weights=ones, paddings=0 * ones)
  times = [[Seconds(task, batch) for task in tasks] for _ in range(STEPS)]
  for name, (few, many) in zip(
    ('Clock', 'Processor'), np.median(times[WARM_UP:], 0).T, strict=True
  ):
    print(f'{name}: {few:.3f} s with 2 experts, {many:.3f} s with 16: {many / few:.2f} times.')


if __name__ == '__main__':
  Main()
