"""SavedModels, loaded again, against the live model."""

import json
import subprocess
import sys

import numpy as np
import pytest
import tensorflow as tf

from tests.core.exporting import tiny
from zoo.core import base_model, errors, layers, search
from zoo.core.codec_task.engine import Engine
from zoo.core.exporting import export, saved_model
from zoo.core.nn import lora
from zoo.tasks.bert import classification, embedding, masked_lm, question_answering, tagging
from zoo.tasks.lm.tokenizer import ByteLevelBpe
from zoo.tasks.mt import recipes

TEXTS = tiny.SENTENCES + tiny.ODD_TEXTS
SERVE = """
import json, sys
sys.modules['zoo'] = None
import tensorflow as tf, tensorflow_text
model = tf.saved_model.load(sys.argv[1])
for batch in json.load(sys.stdin):
  texts = model.signatures['serving_default'](text=tf.constant(batch))['text']
  print(json.dumps([each.decode() for each in texts.numpy()]))
"""


def Exported(task, folder):
  report = export.Export(task, saved_model.Export, folder / 'out')
  return tf.saved_model.load(str(folder / 'out')), '\n'.join(report)


def Live(task, inputs):
  return [each[0] for each in Engine(task).Predict(tiny.Records(inputs))]


def Strings(tensor):
  return [each.decode() for each in tensor.numpy()]


@pytest.mark.slow
def test_it_serves_in_a_process_without_this_package(tmp_path):
  task, batches = tiny.Build(tiny.Translation(), tmp_path), [['A dog.'], [''], (TEXTS * 5)[:50]]
  export.Export(task, saved_model.Export, tmp_path / 'out')
  command = [sys.executable, '-c', SERVE, tmp_path / 'out']
  done = subprocess.run(command, input=json.dumps(batches), capture_output=True, text=True)
  expected = [[each.text for each in Live(task, batch)] for batch in batches]
  assert list(map(json.loads, done.stdout.splitlines())) == expected
  assert 'custom gradients' not in done.stderr


@pytest.mark.slow
def test_t5_with_a_prefix_and_lora_holds_only_merged_weights(tmp_path):
  p = lora.Apply(tiny.T5())
  p.codec.Set(prefix='the wall:', max_tokens=120)
  task = tiny.Build(p, tmp_path)
  expected = [each.text for each in Live(tiny.Build(p, tmp_path), TEXTS)]
  model, _ = Exported(task, tmp_path)
  serve = model.signatures['serving_default']
  assert Strings(serve(text=tf.constant(TEXTS))['text']) == expected
  assert len(model.weights) == len(task.vars.model.Flatten())
  assert model.signatures['ids'].structured_input_signature[1].keys() == {'ids', 'paddings'}
  with pytest.raises(tf.errors.InvalidArgumentError, match='limit of 120 tokens'):
    serve(text=tf.constant(['a ' * 200]))


@pytest.mark.slow
def test_several_sources_are_several_inputs(tmp_path):
  task = tiny.Build(recipes.WithSeveralSources(tiny.Translation()), tmp_path, num_fields=3)
  model, _ = Exported(task, tmp_path)
  out = model.signatures['serving_default'](
    text=tf.constant(TEXTS), text_1=tf.constant(TEXTS[::-1])
  )
  expected = Live(task, list(zip(TEXTS, TEXTS[::-1], strict=True)))
  assert Strings(out['text']) == [each.text for each in expected]


@pytest.mark.slow
def test_a_language_model_samples_and_stops_as_it_does_live(tmp_path):
  p = tiny.Gpt2()
  p.decode.Set(search=search.Sampling.Params().Set(temperature=9.0), stop=['.', 'e', 'a'])
  task = tiny.Build(p, tmp_path)
  model, report = Exported(task, tmp_path)
  out = model.signatures['serving_default'](text=tf.constant(TEXTS))
  assert Strings(out['text']) == [each.text for each in Live(task, TEXTS)]
  assert 'tensorflow_text' not in report


def test_a_tokenizer_without_a_graph_form_is_exported_as_a_file(tmp_path):
  p = tiny.Llama()
  p.codec.tokenizer = ByteLevelBpe.Params()
  task = tiny.Build(p, tmp_path)
  model, report = Exported(task, tmp_path)
  assert 'serving_default takes ids or other arrays, not text' in report
  tokenizer = task.codec.tokenizer
  assert (tmp_path / 'out/assets.extra/tokenizer.json').read_bytes() == tokenizer.content
  ids = tf.constant([[tokenizer.special.bos, *tokenizer.Encode(['A dog'])[0]]])
  out = model.signatures['serving_default'](ids=ids, paddings=tf.zeros(ids.shape))
  assert tokenizer.Decode(out['ids'][0, 0]) == Live(task, ['A dog'])[0].text


@pytest.mark.slow
def test_a_classifier_cuts_and_frames_pairs_as_it_does_live(tmp_path):
  task = tiny.Build(tiny.Bert(classification.Classifier), tmp_path, num_fields=3)
  model, _ = Exported(task, tmp_path)
  pairs = [(first, second) for first in TEXTS for second in TEXTS]
  first, second = map(tf.constant, zip(*pairs, strict=True))
  out, live = model.signatures['serving_default'](text=first, text_1=second), Live(task, pairs)
  assert Strings(out['label']) == [each.text for each in live]
  assert Strings(out['labels'][0]) == ['O', 'B-X', 'I-X']
  best = np.max(out['probabilities'], axis=1)
  np.testing.assert_allclose(best, [each.score or 0 for each in live], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
  ('task_class', 'takes_text'),
  [
    (classification.Regressor, True),
    (embedding.Embedder, True),
    (tagging.Tagger, False),
    (masked_lm.MaskedLm, False),
    (question_answering.QuestionAnswering, False),
  ],
)
def test_the_other_encoder_tasks_pass_their_own_check(tmp_path, task_class, takes_text):
  model, report = Exported(tiny.Build(tiny.Bert(task_class), tmp_path), tmp_path)
  assert ('text' in model.signatures['serving_default'].structured_input_signature[1]) == takes_text
  assert 'ids: the outputs are within 0.0e+00' in report


class OwnTask(base_model.BaseTask):
  """A user's task, with dropout that an export must turn off, and a table."""

  def __init__(self, params):
    super().__init__(params)
    self.CreateChild('fc', layers.FCLayer.Params().Set(input_dim=3, output_dim=2))
    self.CreateChild('dropout', layers.DropoutLayer.Params().Set(keep_prob=0.5))
    self.scales = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer(['x'], [2.0]), 1.0)

  def Inference(self):
    @tf.function(input_signature=[tf.TensorSpec([None, 3]), tf.TensorSpec([], tf.string)])
    def Default(x, unit):
      return {'y': self.Scaled(self.dropout(self.fc(x)), unit)}

    return {'default': Default}

  def Scaled(self, y, unit):
    return y * self.scales.lookup(unit)


def test_a_users_task_exports_through_its_own_inference(tmp_path):
  task = OwnTask.Params().Set(name='own').Instantiate()
  task.vars.fc.w.assign(np.arange(6.0).reshape(3, 2))
  model, report = Exported(task, tmp_path)
  out = model.signatures['serving_default'](x=tf.ones([4, 3]), unit=tf.constant('x'))
  assert out['y'].numpy().tolist() == [[12, 18]] * 4
  assert 'default: the outputs are within 0.0e+00' in report


@pytest.mark.parametrize(
  ('method', 'replacement', 'message'),
  [
    ('Inference', base_model.BaseTask.Inference, 'until it defines Inference'),
    ('Inference', lambda self: {'default': ({}, {})}, 'dict of tf.functions'),
    ('Scaled', lambda self, y, _: tf.numpy_function(abs, [y], y.dtype), 'calls into Python'),
  ],
)
def test_an_inference_that_cannot_be_saved_is_refused(
  tmp_path, monkeypatch, method, replacement, message
):
  monkeypatch.setattr(OwnTask, method, replacement)
  with pytest.raises(errors.UserError, match=message):
    Exported(OwnTask.Params().Set(name='own').Instantiate(), tmp_path)
  assert list(tmp_path.iterdir()) == []
