"""Direct preference optimization."""

import json

import numpy as np
import pytest
import tensorflow as tf

import zoo
from zoo.core import data, errors
from zoo.core.codec_task.engine import Engine
from zoo.core.graph import weights
from zoo.tasks.lm import preference, recipes

ROWS = [('ab', 'c', 'def'), ('h', 'bad cafe', 'g'), ('é', 'aa', 'bb')]
USER, YES, NO = (
  {'role': role, 'content': text}
  for role, text in [('user', 'a'), ('assistant', 'b'), ('assistant', 'c')]
)


def Records(rows):
  return [data.Record(row, line=i) for i, row in enumerate(rows, 1)]


def Batch(codec, rows):
  examples = [each for (each,) in codec.Encode(Records(rows), data.Purpose.TRAIN)]
  return codec.Collate(examples, np.random.default_rng(0)).Transform(tf.constant)


def Read(tmp_path, row):
  (tmp_path / 'train.jsonl').write_text(json.dumps(row) + '\n')
  reader = preference.Preferences.Params().Instantiate()
  (record,) = reader.Records(data.Location('train', str(tmp_path)))
  return record


def test_the_loss_is_that_of_each_answer_scored_alone_with_and_without_adapters(tiny):
  p = recipes.Dpo(tiny(), beta=0.5)
  task = p.Instantiate(variable_factory=weights.RandomValues(3))
  batch, engine = Batch(task.codec, ROWS), Engine(task)
  pairs = Records([(prompt, answer) for prompt, *answers in ROWS for answer in answers])
  reference = np.reshape(engine.Score(pairs), [3, 2])
  plain = tiny().Instantiate(variable_factory=weights.RandomValues(3))
  np.testing.assert_allclose(reference.ravel(), Engine(plain).Score(pairs), atol=1e-4)
  start, _ = task.FProp(task.theta, batch)
  np.testing.assert_allclose([start['loss'][0], start['accuracy'][0]], [np.log(2), 0.5], atol=1e-5)

  rng = np.random.default_rng(0)
  for var in task.lora.vars.Flatten():
    var.assign(rng.normal(0, 0.2, var.shape))
  policy = np.reshape(engine.Score(pairs), [3, 2])
  margins = 0.5 * (policy - reference) @ [1, -1]
  reported, _ = task.FProp(task.theta, batch)
  np.testing.assert_allclose(reported['loss'], [np.logaddexp(0, -margins).mean(), 3], atol=1e-4)
  assert float(reported['accuracy'][0]) == pytest.approx(np.mean(margins > 0))
  assert float(reported['likelihood_accuracy'][0]) == pytest.approx(np.mean(policy @ [1, -1] > 0))
  np.testing.assert_allclose(engine.Score(Records(ROWS)), policy @ [1, -1], atol=1e-4)


@pytest.mark.parametrize(
  'row',
  [
    {'prompt': [USER], 'chosen': 'b', 'rejected': 'c'},
    {'prompt': 'a', 'chosen': [YES], 'rejected': [NO]},
    {'prompt': 'a', 'chosen': [USER, YES], 'rejected': [USER, NO], 'messages': [USER, YES]},
    {'chosen': [USER, YES], 'rejected': [USER, NO]},
  ],
)
def test_each_way_to_write_messages_gives_the_same_record(tmp_path, row):
  assert repr(Read(tmp_path, row).fields) == "(user: 'a', assistant: 'b', assistant: 'c')"


def test_only_the_last_turn_of_a_chat_is_compared(tiny, tmp_path):
  template = '{% for m in messages %}{{ m.content }} {% endfor %}'
  codec = recipes.Dpo(tiny(chat_template=template)).codec.Instantiate()
  record = Read(tmp_path, {'prompt': [USER, YES, USER], 'chosen': 'dd', 'rejected': 'e'})
  batch = Batch(codec, [record.fields])
  assert codec.tokenizer.Decode(batch.labels[batch.weights > 0].numpy()) == 'dd e '
  assert batch.segment_ids[0].numpy().tolist() == [1] * 9 + [2] * 8
  assert batch.segment_pos[0].numpy().tolist() == [*range(9), *range(8)]


def test_what_teaches_nothing_is_dropped_and_what_is_no_preference_refused(tiny, tmp_path):
  codec = recipes.Dpo(tiny()).codec.Instantiate()
  rows = Records([('a', 'b', 'b'), ('a', 'b', ''), ('a', 'b', 'c' * 20)])
  reasons = [each.reason for each in codec.Encode(rows, data.Purpose.TRAIN)]
  assert [each.split()[2] for each in reasons] == ['equal', 'empty', 'than']
  with pytest.raises(errors.TooLongError, match='line 3'):
    codec.Encode(rows, data.Purpose.EVAL)
  with pytest.raises(errors.BadValueError, match='needs a prompt, a chosen answer and a rejected'):
    codec.Encode(Records([('a', 'b')]), data.Purpose.TRAIN)
  with pytest.raises(errors.BadValueError, match='differ before their last message'):
    Read(tmp_path, {'chosen': [USER, YES], 'rejected': [USER, YES, USER, NO]})
  task = recipes.Dpo(tiny()).Set(lora=None).Instantiate()
  with pytest.raises(errors.NotSupportedError, match='needs task.lora'):
    task.FProp(task.theta, Batch(codec, ROWS))


@pytest.mark.slow
def test_a_run_learns_a_preference_and_exports(hub_folder, tmp_path, run_trainer):
  rows = [('a', ' c d', ' d c'), ('b', ' d c', ' c d')]
  text = ''.join(
    json.dumps(dict(zip(['prompt', 'chosen', 'rejected'], x, strict=True))) + '\n' for x in rows
  )
  (tmp_path / 'train.jsonl').write_text(text * 4)
  (tmp_path / 'dev.jsonl').write_text(text)
  overrides = {
    'task.pretrained.source': str(hub_folder('llama')),
    'train.max_steps': 40,
    'train.learning_rate': 0.01,
  }
  key = 'lm.pretrained.SmolLm2Dpo'
  run = zoo.Train(key, tmp_path / 'run', overrides=overrides, data_dir=tmp_path)
  assert run.scores['accuracy'] == run.scores['likelihood_accuracy'] == 1
  assert run.scores['reward_margin'] > 0.5
  out = tmp_path / 'adapter'
  run_trainer(f'--logdir={run.logdir}', '--mode=export', '--format=peft', f'--output={out}')
  chosen, rejected = zoo.Predictor(out).Score([('a', ' c d'), ('a', ' d c')])
  assert chosen > rejected
