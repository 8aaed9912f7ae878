"""Logdirs that earlier releases wrote must open for good. Never rewrite one: add another."""

import pathlib
import shutil

import pytest

import zoo

STORED = sorted(pathlib.Path(__file__).with_name('stored_logdirs').iterdir())


@pytest.mark.parametrize('stored', STORED, ids=lambda path: path.name)
def test_it_predicts_and_resumes(stored, tmp_path):
  logdir = shutil.copytree(stored, tmp_path / 'run')
  assert zoo.Predictor(logdir)(['March 3rd, 1999', '25 December 2026']) == [
    '1999-03-03',
    '2026-12-25',
  ]
  result = zoo.Train(logdir=logdir, overrides='train.max_steps:502')
  assert result.step == 502 and result.scores['exact_match'] > 0.8
