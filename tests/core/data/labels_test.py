import pytest

from zoo.core import data, errors


def _Prepared(*labels, **options):
  made = data.LabelSet.Params().Set(name='labels', **options).Instantiate()
  records = [data.Record(('text', label)) for label in labels]
  made.Prepare(data.TrainingData(lambda: iter(records), '', repr(labels)), lambda x: x.fields[1:])
  return made


def test_labels_are_learned_sorted_and_without_stray_spaces():
  assert _Prepared('good', ' bad ', 'good', 'bad').names == ['bad', 'good']


def test_labels_that_differ_only_in_case_must_be_listed():
  with pytest.raises(errors.UserError, match="'Bad' and 'bad'"):
    _Prepared('Bad', 'good', 'bad')
  assert _Prepared('Bad', 'good', 'bad', names=['bad', 'good']).Id('Bad', 'here') == 0
  assert _Prepared('A', 'a', names=['A', 'a']).Id('a', 'here') == 1
