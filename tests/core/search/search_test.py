"""Search over a toy model whose logits depend on the whole prefix."""

import functools
import itertools

import attrs
import numpy as np
import pytest
import tensorflow as tf

from zoo.core import errors, search
from zoo.core.search import farmhash

CLASSES, EOS, LONGEST = 3, 0, 4
TABLES = (
  np.random.default_rng(0).normal(0, 1.5, size=(5, 4**LONGEST * 4, CLASSES)).astype(np.float32)
)


def _Problem(rows, max_lengths=None, **options):
  def Step(ids, t, code, shared):
    code = code * 4 + ids + 1
    tables = tf.repeat(shared, tf.size(ids) // tf.size(shared))
    return tf.gather_nd(TABLES, tf.stack([tables, code], axis=1)), code

  rows = tf.constant(rows)
  lengths = tf.fill(tf.shape(rows), LONGEST) if max_lengths is None else tf.constant(max_lengths)
  return search.Problem(
    Step, -tf.ones_like(rows), tf.zeros_like(rows), rows, lengths, [EOS], **options
  )


def _LogProbs(row, prefix):
  logits = TABLES[row, functools.reduce(lambda code, i: code * 4 + i + 1, prefix, 0)]
  return logits - np.log(np.exp(logits).sum())


def _Exhaustive(row, penalty, longest=LONGEST):
  complete = [
    ids
    for length in range(1, longest + 1)
    for ids in itertools.product(range(CLASSES), repeat=length)
    if EOS not in ids[:-1] and (ids[-1] == EOS or length == longest)
  ]
  scores = [
    sum(_LogProbs(row, ids[:t])[i] for t, i in enumerate(ids)) / len(ids) ** penalty
    for ids in complete
  ]
  return sorted(zip(scores, complete, strict=True), reverse=True)


def _Listed(found):
  return [
    [tuple(ids[:length]) for ids, length, score in zip(*row, strict=True) if score > -np.inf]
    for row in zip(*(each.numpy().tolist() for each in found), strict=True)
  ]


def _Beam(size, penalty=1.0, loop=search.Shrinking):
  p = search.BeamSearch.Params().Set(beam_size=size, length_penalty=penalty, loop=loop.Params())
  return p.Instantiate()


@pytest.mark.parametrize('loop', [search.Shrinking, search.FixedShapes])
@pytest.mark.parametrize('penalty', [0.0, 1.0])
def test_a_wide_beam_equals_exhaustive_search(penalty, loop):
  limits = [4, 2, 4, 3, 1]
  found = tf.function(
    lambda: _Beam(40, penalty, loop).Run(_Problem([0, 1, 2, 3, 4], limits)), autograph=False
  )()
  for row, (hypotheses, limit) in enumerate(zip(_Listed(found), limits, strict=True)):
    scores, expected = zip(*_Exhaustive(row, penalty, limit), strict=True)
    assert hypotheses == list(expected)
    np.testing.assert_allclose(found.scores[row, : len(scores)], scores, rtol=1e-5, atol=1e-6)


def test_a_beam_of_one_takes_the_likeliest_token():
  for row, (ids,) in enumerate(_Listed(_Beam(1).Run(_Problem([0, 1, 2, 3, 4])))):
    assert list(ids) == [_LogProbs(row, ids[:t]).argmax() for t in range(len(ids))]
    assert ids[-1] == EOS or len(ids) == LONGEST


@pytest.mark.parametrize('method', [_Beam(1), _Beam(2), search.Sampling.Params().Instantiate()])
def test_batch_company_changes_nothing(method):
  def Run(rows):
    return _Listed(method.Run(_Problem(rows, row_keys=tf.constant(rows))))

  assert Run([0, 1, 2, 3, 4]) == [Run([row])[0] for row in range(5)]


@pytest.mark.parametrize(
  ('options', 'kept'),
  [
    ({}, 3),
    ({'temperature': 2.0}, 3),
    ({'top_k': 2}, 2),
    ({'top_p': 1e-3}, 1),
    ({'temperature': 0.0}, 1),
  ],
)
def test_samples_follow_the_distribution(options, kept):
  count = 20_000
  found = (
    search.Sampling.Params().Set(**options).Instantiate().Run(_Problem([0] * count, [1] * count))
  )
  expected = np.exp(_LogProbs(0, ()) / (options.get('temperature') or 1))
  expected[np.argsort(-expected)[kept:]] = 0
  np.testing.assert_allclose(
    np.bincount(found.ids[:, 0, 0], minlength=CLASSES) / count,
    expected / expected.sum(),
    atol=0.012,
  )


def test_the_seed_decides_the_sample():
  def Run(seed):
    return _Listed(search.Sampling.Params().Set(seed=seed).Instantiate().Run(_Problem([0] * 20)))

  assert Run(1) == Run(1) != Run(2)


def test_the_hash_of_sampling_is_tensorflows_fingerprint():
  words = np.random.default_rng(0).integers(-(2**63), 2**63, (100, 3))
  words[:3] = [[0, 0, 0], [1, 2, 3], [-1, 7, 0]]
  expected = tf.bitcast(tf.fingerprint(words), tf.int64)
  np.testing.assert_array_equal(farmhash.Hash(*map(tf.constant, words.T)), expected)


def test_fixed_shapes_refuse_a_state_that_grows():
  def Step(ids, t, state, shared):
    return tf.zeros([1, CLASSES]), tf.concat([state, state], axis=1)

  problem = attrs.evolve(_Problem([0]), step=Step, state=tf.zeros([1, 1]))
  with pytest.raises(errors.NotSupportedError, match='grows from .* Define its Preallocate'):
    _Beam(1, loop=search.FixedShapes).Run(problem)


def test_xla_refuses_a_call_into_python():
  loop = search.FixedShapes.Params().Set(xla=True)
  problem = _Problem([0], should_stop=lambda rows, tokens: rows < 0)
  with pytest.raises(errors.NotSupportedError, match='Stop strings and streaming'):
    search.Sampling.Params().Set(loop=loop).Instantiate().Run(problem)
