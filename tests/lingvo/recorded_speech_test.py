"""The speech layers against what Lingvo gave: their variables and their results."""

import json
import pathlib

import numpy as np
import pytest
import tensorflow as tf

from tests.lingvo import cases, speech_cases
from zoo.core import cluster_factory

_RECORDED = json.loads(pathlib.Path(__file__).with_name('recorded_speech.json').read_text())


@pytest.mark.parametrize('name', speech_cases.CASES)
def test_a_case_gives_what_lingvo_gave(name, tmp_path):
  kit, expected = cases.Kit('zoo', tmp_path), _RECORDED[name]
  tf.random.set_seed(0)
  with cluster_factory.SetEval(True):
    results = [x for x in tf.nest.flatten(speech_cases.CASES[name](kit)) if x is not None]
  assert sorted(kit.variables) == expected['variables']
  tolerance = 0.025 if name.startswith('Random') else 1e-5  # Five standard errors.
  for ours, theirs in zip(results, expected['results'], strict=True):
    assert ours.shape == np.shape(theirs)
    np.testing.assert_allclose(ours, theirs, rtol=1e-5, atol=tolerance)
