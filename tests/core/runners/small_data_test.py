"""Runs on few examples: their length, their warm-up, their batches and their held-out part."""

import collections

import numpy as np
import pytest

import zoo
from tests import toy
from zoo.core import data, metrics, schedule
from zoo.core.data import holdout
from zoo.core.graph import step_context


def test_min_steps_stretches_a_run_and_its_intervals(corpus, tmp_path, capfd):
  overrides = (
    'train.max_epochs:2;train.min_steps:30;train.eval_interval_steps:0;train.eval_interval_epochs:1'
  )
  result = zoo.Train(toy.Toy, tmp_path, overrides=overrides, data_dir=corpus)
  assert result.step == 30
  assert sorted(x.stem[-2:] for x in tmp_path.glob('eval_dev/score-*.txt')) == ['15', '30']
  opening = 'Learning rate 0.05, batch size 7 examples'
  assert opening in (said := capfd.readouterr().err) and ', 30 steps (3.33 epochs).' in said


@pytest.mark.parametrize(
  ('step', 'progress', 'wanted'), [(4, 0.05, 0.5), (4, 0.001, 0.05), (10, 0.1, 1)]
)
def test_the_warmup_ends_at_the_sooner_of_its_steps_and_its_share(step, progress, wanted):
  p = schedule.WarmupHoldDecay.Params().Set(warmup_steps=100, max_warmup_fraction=0.1)
  with step_context.Evaluating(step_context.Clock(step, progress)):
    assert float(p.Instantiate().Value(step)) == pytest.approx(wanted)


@pytest.mark.parametrize('below', [0, 100])
def test_a_small_set_gets_even_batches_of_any_lengths(corpus, below):
  task = toy.Toy().Task().Instantiate()
  source = task.CreateInput(toy.Toy().Train().Set(data_dir=str(corpus), random_batches_below=below))
  source.PrepareCodec()
  batches = [x for x, _ in zip(source.TrainingBatches(0), range(9), strict=False)]
  lengths = [(1 - each.features.src.paddings).sum(axis=1) for each in batches]
  assert sorted(x.line for each in batches for x in each.origins()) == list(range(1, 61))
  assert set(map(len, lengths)) == ({6, 7} if below else {4, 7})
  assert (np.mean(list(map(np.ptp, lengths))) > 4) == bool(below)
  resumed = next(source.TrainingBatches(0, batches[3].position))
  assert resumed.origins() == batches[4].origins()


def _HeldOut(sizes, most=2000):
  records = [data.Record((f'{x} {i}', x)) for x, size in sizes.items() for i in range(size)]
  is_held = holdout.Stratified(records * 2, lambda record: record.fields[-1:], 0.05, most)
  return collections.Counter(each.fields[-1] for each in records if is_held(each))


def test_each_class_that_can_spare_an_example_is_held_out():
  assert _HeldOut({'a': 300, 'b': 120, 'c': 40, 'd': 8, 'e': 4}) == {
    'a': 15,
    'b': 6,
    'c': 2,
    'd': 1,
  }
  assert list(_HeldOut(dict.fromkeys(map(str, range(80)), 10)).values()) == [1] * 40
  assert _HeldOut({'a': 3, 'b': 2}) == {'a': 1}
  assert _HeldOut({'a': 3000, 'b': 1000}, most=100) == {'a': 75, 'b': 25}


@pytest.mark.parametrize(
  ('pairs', 'told'),
  [
    ([('a', 'a'), ('b', 'a')], "the one class 'a'"),
    ([('a', None), ('b', None)], 'no class'),
    ([('a', 'a'), ('a', 'a')], None),
    ([('a', 'b'), ('b', 'a')], None),
  ],
)
def test_a_model_that_tells_no_classes_apart_gets_a_warning(pairs, told):
  scores = metrics.ClassScores()
  scores.Update(pairs)
  assert told in scores._Warning() if told else not scores._Warning()
