"""LiteRT exports, run through their examples without TensorFlow, against the live model."""

import json
import subprocess
import sys

import numpy as np
import pytest
import soundfile
import tensorflow as tf
from ai_edge_litert.interpreter import Interpreter

from tests.core.exporting import tiny
from tests.tasks.asr import hub_sources, tones
from tests.tasks.bart import sources as bart_sources
from tests.tasks.image import sources as image_sources
from zoo import pretrained
from zoo.core import data, errors, layers, search
from zoo.core.codec_task.engine import Engine
from zoo.core.exporting import export, litert, litert_converter
from zoo.tasks.asr import recipes as asr
from zoo.tasks.bert import classification, embedding, multi_label, tagging
from zoo.tasks.image import encoders, model
from zoo.tasks.mt import recipes as mt

TEXTS = [*tiny.SENTENCES, *(each.replace('\t', ' ') for each in tiny.ODD_TEXTS)]
WITHOUT_US = """
import runpy, sys
sys.modules['zoo'] = sys.modules['tensorflow'] = None
runpy.run_path(sys.argv.pop(1), run_name='__main__')
"""


def Exported(task, folder, quantization='float32'):
  def Write(*arguments):
    return litert.Export(*arguments, quantization)

  export.Export(task, Write, folder / 'out')
  return folder / 'out'


def Example(folder, *arguments, lines=()):
  command = [sys.executable, '-c', WITHOUT_US, folder / 'example.py', *arguments]
  given = ''.join(f'{line}\r\n' for line in lines).encode()
  return subprocess.run(command, input=given, capture_output=True)


def Answers(folder, lines):
  done = Example(folder, lines=lines)
  assert not done.returncode, done.stderr
  return done.stdout.decode().split('\n')[:-1]


def Live(task, lines):
  fields = [task.codec.ParseLine(str(line), data.Purpose.PREDICT) for line in lines]
  return [each[0] for each in Engine(task).Predict(tiny.Records(fields))]


def Texts(predictions):
  return [each.text.replace('\n', ' ') for each in predictions]


def CheckLabels(task, folder, lines):
  found = [line.rpartition('\t') for line in Answers(Exported(task, folder), lines)]
  live = Live(task, lines)
  assert [label for label, _, _ in found] == Texts(live)
  wanted = [each.score or 0 for each in live]
  np.testing.assert_allclose([float(score or 0) for _, _, score in found], wanted, atol=2e-4)


@pytest.mark.slow
def test_a_translator_holds_its_beam_search_and_rules(tmp_path):
  p = tiny.Translation(rotary=True, activation='GELU')
  p.codec.Set(prefix='the wall:', max_tokens=120)
  p.decode.rules.Set(no_repeat_ngram_size=2, repetition_penalty=1.3, banned_sequences=[[5, 6]])
  task = tiny.Build(p, tmp_path)
  folder = Exported(task, tmp_path)
  wanted = Texts(Live(task, TEXTS))
  assert Answers(folder, TEXTS) == wanted
  done = Example(folder, TEXTS[2])
  assert done.stdout.decode() == wanted[2] + '\n' and b'WARNING' not in done.stderr
  assert b'tokens, but the limit is 120' in Example(folder, 'a ' * 200).stderr
  names = {'model.tflite', 'settings.json', 'tokenizer.model', 'example.py', 'zoo_export.json'}
  assert {each.name for each in folder.iterdir()} == names


def _Words():
  p = mt.WithSeveralSources(tiny.Translation())
  p.codec.Set(tokenizer=data.VocabularyFile.Params(), target_tokenizer=data.Characters.Params())
  p.decode.search.beam_size = 1
  return p


def _Rnmt():
  return mt.Rnmt(vocab_size=60, num_layers=2, model_dim=8, num_heads=2)


@pytest.mark.slow
@pytest.mark.parametrize(('params', 'num_sources'), [(tiny.T5, 1), (_Words, 2), (_Rnmt, 1)])
def test_other_translators_and_tokenizers(params, num_sources, tmp_path):
  task = tiny.Build(params(), tmp_path, num_sources + 1)
  lines = ['\t'.join([text] * num_sources) for text in TEXTS]
  assert Answers(Exported(task, tmp_path), lines) == Texts(Live(task, lines))


@pytest.mark.slow
@pytest.mark.parametrize('design', ['bart', 'marian'])
def test_imported_translators(design, tmp_path):
  bart_sources.Write(design, tmp_path / 'source')
  task = pretrained.Load(tmp_path / 'source')
  lines = [x for x in (*bart_sources.TEXTS, *bart_sources.ODD_TEXTS) if '\n' not in x]
  assert Answers(Exported(task, tmp_path), lines) == Texts(Live(task, lines))


@pytest.mark.slow
def test_a_classifier_cuts_and_frames_pairs_as_it_does_live(tmp_path):
  task = tiny.Build(tiny.Bert(classification.Classifier), tmp_path, num_fields=3)
  CheckLabels(task, tmp_path, [f'{first}\t{second}' for first in TEXTS for second in TEXTS])
  assert b'cut to 21 tokens' in Example(tmp_path / 'out', 'a\t' + 'a ' * 30).stderr
  assert b'needs 2 texts' in Example(tmp_path / 'out', 'Alone.').stderr


@pytest.mark.slow
def test_a_classifier_of_several_labels(tmp_path):
  CheckLabels(tiny.Build(tiny.Bert(multi_label.MultiLabelClassifier), tmp_path), tmp_path, TEXTS)


@pytest.mark.slow
def test_int8_is_smaller_and_close(tmp_path):
  p = tiny.Bert(embedding.Embedder, model_dim=128, hidden_dim=256).Set(normalize=True)
  p.codec.prompt = 'query: '
  task = tiny.Build(p, tmp_path)
  live, sizes = [each.value for each in Live(task, tiny.SENTENCES)], {}
  for quantization, tolerance in (('float32', 1e-4), ('int8', 0.1)):
    folder = Exported(task, tmp_path, quantization)
    found = [np.array(line.split(), float) for line in Answers(folder, tiny.SENTENCES)]
    np.testing.assert_allclose(found, live, atol=tolerance)
    sizes[quantization] = (folder / 'model.tflite').stat().st_size
  assert sizes['int8'] < 0.4 * sizes['float32']


@pytest.mark.slow
def test_int8_keeps_the_rows_of_a_table_that_has_an_outlier(tmp_path):
  task = tiny.Build(tiny.Bert(classification.Regressor, model_dim=16), tmp_path)
  table = task.encoder.token_emb.vars.wm
  table[0].assign(100 * table[0])
  found = Answers(Exported(task, tmp_path, 'int8'), tiny.SENTENCES)
  wanted = [each.value for each in Live(task, tiny.SENTENCES)]
  np.testing.assert_allclose(list(map(float, found)), wanted, atol=0.01)


@pytest.mark.slow
@pytest.mark.parametrize('name', ['vit', 'resnet'])
def test_an_imported_image_classifier_reads_pictures_as_it_does_live(name, tmp_path):
  record = image_sources.__file__.replace('sources.py', 'transformers.json')
  with open(record) as file:
    image_sources.WriteModel(tmp_path / 'source', name, json.load(file)[name]['shapes'])
  paths = image_sources.WritePictures(tmp_path / 'pictures')
  CheckLabels(pretrained.Load(tmp_path / 'source'), tmp_path, paths)
  assert b'Error: ' in Example(tmp_path / 'out', __file__).stderr


def _Recognizer(folder):
  sizes = {'model_dim': 8, 'hidden_dim': 6, 'num_heads': 2, 'subsampling_channels': 2}
  encoder = asr.WithWindow(asr.Conformer(num_layers=1, kernel_size=3, dropout=0.1, **sizes), 4)
  p = asr.Recognizer(encoder, vocab_size=60, decoder_layers=1)
  p.decode.ctc_only = True
  return tiny.Build(p, folder)


def _Wav2Vec2(folder):
  hub_sources.Write('wav2vec2', folder / 'source')
  return pretrained.Load(folder / 'source')


@pytest.mark.slow
@pytest.mark.parametrize('build', [_Recognizer, _Wav2Vec2])
def test_a_recognizer_takes_any_length_and_rate(build, tmp_path):
  task, paths = build(tmp_path), [tmp_path / f'{i}.wav' for i in range(4)]
  soundfile.write(paths[0], tones.Say('low high mid'), tones.RATE)
  soundfile.write(paths[1], np.stack([tones.Say('mid', 8000)] * 2, axis=1), 8000)
  soundfile.write(paths[2], tones.Say('mid')[:50], tones.RATE)
  soundfile.write(paths[3], np.zeros(31 * 8000), 8000)
  folder, wanted = Exported(task, tmp_path), [x.strip() for x in Texts(Live(task, paths[:3]))]
  assert Answers(folder, paths[:3]) == wanted and wanted[0]
  soundfile.write(paths[0], [0.0, np.nan] * 500, 8000, 'FLOAT')
  assert b'NaN or infinite' in Example(folder, paths[0]).stderr
  assert b'more than 30 seconds' in Example(folder, paths[3]).stderr


def test_new_axes_convert_where_no_size_is_known():
  def Slices(x):
    found = [x[:, None, 1:], x[..., None], x[None, ..., None, :2, None], x[0, None, :, None]]
    return {str(i): each for i, each in enumerate(found)}

  traced = tf.function(Slices).get_concrete_function(tf.TensorSpec([None, None], name='x'))
  runner = Interpreter(model_content=litert_converter.Convert(traced, [], False))
  x = np.arange(12, dtype=np.float32).reshape(3, 4)
  found = runner.get_signature_runner()(x=x)
  assert {k: v.tolist() for k, v in found.items()} == {k: v.tolist() for k, v in Slices(x).items()}


class _Bessel(layers.SimpleFullSoftmax):
  def Logits(self, theta, inputs):
    return tf.math.bessel_i0e(super().Logits(theta, inputs))


def test_an_op_that_is_not_built_in_is_refused_by_name(tmp_path):
  p = model.ImageClassifier.Params().Set(
    encoder=encoders.ConvNet.Params(), softmax=_Bessel.Params()
  )
  p.codec.labels.names = ['a', 'b']
  with pytest.raises(errors.NotSupportedError, match='no built-in op for BesselI0e'):
    Exported(p.Instantiate(), tmp_path)
  assert not (tmp_path / 'out').exists()


def _Sampling():
  p = tiny.Translation()
  p.decode.search = search.Sampling.Params()
  return p


@pytest.mark.parametrize(
  ('params', 'message'),
  [
    (_Sampling, 'task.decode.search is Sampling'),
    (tiny.Gpt2, 'has no form in LiteRT'),
    (lambda: tiny.Bert(tagging.Tagger), 'Tagger has no form in LiteRT'),
  ],
)
def test_what_litert_cannot_run_is_refused(params, message, tmp_path):
  with pytest.raises(errors.NotSupportedError, match=message):
    Exported(tiny.Build(params(), tmp_path), tmp_path)
