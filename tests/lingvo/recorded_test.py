"""Our layers against what Lingvo gave: the variables' paths, names and shapes, and the results."""

import json
import pathlib

import numpy as np
import pytest
import tensorflow as tf

from tests.lingvo import cases
from zoo.core import cluster_factory

_RECORDED = json.loads(pathlib.Path(__file__).with_name('recorded.json').read_text())


@pytest.mark.parametrize('name', cases.CASES)
def test_a_case_gives_what_lingvo_gave(name, tmp_path):
  kit, expected = cases.Kit('zoo', tmp_path), _RECORDED[name]
  with cluster_factory.SetEval(True):
    results = [np.asarray(x) for x in tf.nest.flatten(cases.CASES[name](kit)) if x is not None]
  assert sorted(kit.variables) == expected['variables']
  for ours, theirs in zip(results, expected['results'], strict=True):
    assert ours.size == 0 or ours.shape == np.shape(theirs)
    if ours.dtype.kind in 'OS':
      assert np.char.decode(ours.astype(bytes)).tolist() == theirs
    else:
      np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=1e-5)
