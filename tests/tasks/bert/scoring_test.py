"""Scores against values worked out by hand or by NumPy."""

import numpy as np
import pytest

from zoo.tasks.bert import scoring


def test_two_classes():
  wanted, given = [1, 1, 1, 0, 0, 0, 0], [1, 1, 0, 1, 1, 0, 0]
  assert scoring.Accuracy(wanted, given) == pytest.approx(4 / 7)
  assert scoring.F1(wanted, given, 2) == pytest.approx(2 * 2 / (3 + 4))
  assert scoring.Matthews(wanted, given, 2) == pytest.approx(np.corrcoef(wanted, given)[0, 1])
  assert scoring.Matthews(wanted, [0] * 7, 2) == 0


def test_several_classes():
  wanted, given = [0, 0, 1, 2, 2], [0, 1, 1, 2, 0]
  assert scoring.F1(wanted, given, 4) == pytest.approx((1 / 2 + 2 / 3 + 2 / 3) / 3)
  a, b = (np.eye(4)[x] - np.eye(4)[x].mean(0) for x in (wanted, given))
  assert scoring.Matthews(wanted, given, 4) == pytest.approx(
    (a * b).sum() / np.linalg.norm(a) / np.linalg.norm(b)
  )


def test_spearman_shares_the_ranks_of_ties():
  wanted = np.corrcoef([1, 2.5, 2.5, 4], [2, 1, 3, 4])[0, 1]
  assert scoring.Spearman([0.1, 5, 5, 90], [2, -7, 3, 1000]) == pytest.approx(wanted)
  assert scoring.Spearman([1, 2], [3, 3]) == 0


@pytest.mark.parametrize(
  ('tags', 'entities'),
  [
    ('B-A I-A O B-A B-A', [('A', 0, 2), ('A', 3, 4), ('A', 4, 5)]),
    ('I-A I-A B-A I-C O I-C', [('A', 0, 2), ('A', 2, 3), ('C', 3, 4), ('C', 5, 6)]),
    ('B-A I-A E-A I-A S-A I-A', [('A', 0, 3), ('A', 3, 4), ('A', 4, 5), ('A', 5, 6)]),
    ('B-work-of-art L-work-of-art U-C', [('work-of-art', 0, 2), ('C', 2, 3)]),
    ('B-A M-A M-A E-A S-A B_C E_C', [('A', 0, 4), ('A', 4, 5), ('C', 5, 7)]),
    ('NN NN O B I', [('NN', 0, 1), ('NN', 1, 2), ('-', 3, 5)]),
  ],
)
def test_entities(tags, entities):
  assert scoring.Entities(tags.split()) == entities


def test_only_whole_entities_count():
  wanted = [['B-A', 'I-A', 'O'], ['B-C', 'O', 'B-A']]
  given = [['B-A', 'O', 'O'], ['B-C', 'O', 'O']]
  assert scoring.EntityPrecision(wanted, given) == 1 / 2
  assert scoring.EntityRecall(wanted, given) == 1 / 3
  assert scoring.EntityF1(wanted, given) == pytest.approx(0.4)


def test_bmes_scores_whole_spans_with_or_without_types():
  assert scoring.EntityF1([['B-A', 'M-A', 'M-A', 'E-A']], [['B-A', 'M-A', 'M-A', 'O']]) == 0
  assert scoring.EntityRecall([list('BMES')], [list('BESS')]) == 1 / 2
  assert scoring.EntityRecall([['M', 'E', 'NN']], [['M', 'S', 'NN']]) == 2 / 3  # Parts of speech.


def test_answers_are_normalized_and_the_best_reference_counts():
  wanted = [['Paris', 'the Eiffel Tower'], ['ten red cats'], [], []]
  given = ['Eiffel  tower!', 'red cats and dogs', '', 'something']
  assert scoring.AnswerMatch(wanted, given) == 2 / 4
  assert scoring.AnswerF1(wanted, given) == pytest.approx((1 + 4 / 7 + 1 + 0) / 4)
