"""Published classifiers as teachers, and as the start of a multi-task model."""

import json

import numpy as np
import pytest

import zoo
from tests import toy
from zoo import pretrained
from zoo.bert import finetune, student
from zoo.core import base_model_params, hyperparams, multitask_model

pytestmark = pytest.mark.slow
LINES = ['all work', 'no play', 'a dull boy', 'jack']


@pytest.fixture
def teacher(folder, tmp_path):
  for split, words in (('train', 'work play boy'), ('dev', 'dull all')):
    rows = [f'{word}\t{i % 2}\n' for i, word in enumerate(words.split())]
    (tmp_path / f'{split}.tsv').write_text(''.join(['sentence\tlabel\n', *rows]))
  return folder(head='SequenceClassification', labels=('no', 'yes'))[0]


def test_a_student_gets_its_teachers_labels_and_answers(teacher, tmp_path, run_trainer):
  (tmp_path / 'more.txt').write_text('\n'.join(LINES))
  log = run_trainer(
    '--mode=distill',
    '--model=bert.student.BertTiny',
    f'--teacher={teacher}',
    f'--unlabeled={tmp_path / "more.txt"}',
    f'--data_dir={tmp_path}',
    f'--logdir={tmp_path / "run"}',
    '--model_params_override=train.max_steps:1;*num_layers:1;*mdl_dim:8',
  ).err
  rows = map(json.loads, (tmp_path / 'run/answers.jsonl').read_text().splitlines())
  assert [row['answer'] for row in rows] == zoo.Predictor(teacher)(LINES)
  assert 'Training on 7 examples' in log
  assert zoo.Predictor(tmp_path / 'run').task.label_names == ['no', 'yes']


def test_a_student_of_logits_is_exported_without_its_teacher(teacher, tmp_path, run_trainer):
  class Student(student.BertTiny):
    def Task(self):
      return pretrained.WithTeacher(super().Task(), teacher)

  small = 'train.max_steps:1;task.encoder.trunk.stack.num_layers:1'
  logdir = zoo.Train(Student, tmp_path / 'run', data_dir=tmp_path, overrides=small).logdir
  assert toy.Rows(logdir)[0]['distillation_kl'] > 0
  output = tmp_path / 'export'
  run_trainer(f'--logdir={logdir}', '--mode=export', '--format=huggingface', f'--output={output}')
  np.testing.assert_allclose(*(zoo.Predictor(x).Array(LINES) for x in (output, logdir)), atol=1e-5)


def test_tasks_that_share_an_encoder_start_from_their_source(teacher, tmp_path):
  def Both(make):
    p = hyperparams.Params()
    p.Define('a', make(), '')
    p.Define('b', make(), '')
    return p

  class One(finetune.Classifier):
    SOURCE, LEARNING_RATE = str(teacher), 0.0

  class Two(base_model_params.MultiTaskModelParams):
    def Train(self):
      return Both(One().Train)

    def Model(self):
      p = multitask_model.SharedEncoderModel.Params()
      p.train.max_steps = 1
      return p.Set(task_params=Both(One().Task), encoder_to_share='a')

  logdir = zoo.Train(Two, tmp_path / 'run', data_dir=tmp_path).logdir
  assert not any(name.startswith('multitask/b/encoder') for name in toy.Tensors(logdir))
  extracted = zoo.ExtractTask(logdir, 'b')
  np.testing.assert_allclose(
    *(zoo.Predictor(x).Array(LINES) for x in (extracted, teacher)), atol=1e-6
  )
