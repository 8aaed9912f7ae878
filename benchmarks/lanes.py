"""Fits a model of a training step's time on 1 and 2 cores, checks it, and applies it to more.

python benchmarks/lanes.py

With C cores and L lanes, each lane has C / L cores, or takes its turn on one:

  time = (F + R / L) * max(L / C, 1) * Amdahl(max(C / L, 1)) + ((L - 1) * A + U) * Amdahl(C)

R is the work on the batch's rows, F what a lane costs whatever its rows, A the adding of a lane's
gradients, and U the update. Amdahl(n) = s + (1 - s) / n is the time of shared ops on n cores.
"""

import json
import os
import subprocess
import sys
import time
from typing import NamedTuple

from zoo.core.system import process

ROWS, LENGTH = 128, 16


class Costs(NamedTuple):
  """In seconds on one core, but for the serial share s."""

  r: float
  f: float
  a: float
  u: float
  s: float

  def Step(self, cores, lanes):
    def Amdahl(n):
      return self.s + (1 - self.s) / n

    passes = (self.f + self.r / lanes) * max(lanes / cores, 1) * Amdahl(max(cores / lanes, 1))
    return passes + ((lanes - 1) * self.a + self.u) * Amdahl(cores)


def _Best(fn):
  times = []
  for _ in range(6):
    start = time.perf_counter()
    fn()
    times.append(time.perf_counter() - start)
  return min(times)


def _Measure(cores, threads, *cases):
  """Prints the time of each case, `<lanes>x<rows>`, and then of adding gradients."""
  os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[: int(cores)])
  os.environ['TF_NUM_INTRAOP_THREADS'] = threads
  process.Tune()
  import numpy as np
  import tensorflow as tf

  from zoo import model_registry
  from zoo.core.graph.step_context import Clock
  from zoo.core.nested_map import NestedMap
  from zoo.core.training import cluster, loss_scale, optimizer_state, step

  task = model_registry.GetClass('mt.multi30k.TransformerTiny')().Task().Instantiate()
  alone, any_rows = cluster.Cluster(), lambda x: tf.TensorSpec([None, LENGTH], x.dtype)
  state, times = optimizer_state.OptimizerState(task, alone), []
  for lanes, rows in (map(int, case.split('x')) for case in cases):
    ids = np.random.default_rng(0).integers(200, size=[rows, LENGTH], dtype=np.int32)
    side = NestedMap(ids=ids, paddings=np.zeros(ids.shape, np.float32))
    batch = NestedMap(src=side, tgt=NestedMap(side, labels=ids, weights=1 - side.paddings))
    take = step.TrainStep(
      task, alone, step.BatchLayout(batch.Transform(any_rows), {}), state, lanes
    )
    times.append(_Best(lambda: take(batch, Clock(), loss_scale.LossScale())))  # noqa: B023
  values = [var.read_value() for var in task.vars.Flatten()]
  add = tf.function(lambda xs: [x + x for x in xs])
  print(json.dumps([*times, _Best(lambda: add(values))]))


def _Times(cores, threads, *cases):
  command = [sys.executable, __file__, str(cores), str(threads), *cases]
  return json.loads(subprocess.run(command, capture_output=True, check=True).stdout)


def Main():
  whole, small, eight, a = _Times(1, 1, f'1x{ROWS}', f'1x{ROWS // 8}', f'8x{ROWS}')
  shared, two_shared, four_shared, _ = _Times(2, 2, f'1x{ROWS}', f'2x{ROWS}', f'4x{ROWS}')
  two, _ = _Times(2, 1, f'2x{ROWS}')
  r, f = (whole - small) * 8 / 7, (eight - whole) / 7 - a
  costs = Costs(r, f, a, whole - r - f, s=2 * shared / whole - 1)
  print(process.Processor(), *(f'{name}={x:.3f}' for name, x in costs._asdict().items()))
  print('\nlanes on 2 cores  threads an op  predicted  measured')
  for lanes, threads, took in ((2, 1, two), (2, 2, two_shared), (4, 2, four_shared)):
    print(f'{lanes:16} {threads:14} {costs.Step(2, lanes):10.3f} {took:9.3f}')
  print('\ncores  one lane  best lanes  their time  our lanes  their time')
  for cores in (2, 4, 8, 16, 32, 64):
    best = min(range(1, cores + 1), key=lambda lanes: costs.Step(cores, lanes))
    chosen = (f'{n:11} {costs.Step(cores, n):11.3f}' for n in (best, process.LanesFor(cores)))
    print(f'{cores:5} {costs.Step(cores, 1):9.3f}', *chosen)


if __name__ == '__main__':
  _Measure(*sys.argv[1:]) if sys.argv[1:] else Main()
