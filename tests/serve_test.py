"""The example of a web server, on loopback."""

import contextlib
import http.client
import importlib
import io
import itertools
import json
import pathlib
import re
import shutil
import socket
import subprocess
import sys
import threading
from concurrent import futures

import numpy as np
import pytest
import soundfile
import uvicorn

import zoo
from tests.tasks.asr import hub_sources
from tests.tasks.bart import sources as bart_sources
from tests.tasks.bert import sources

SCRIPT = pathlib.Path(__file__).parents[1] / 'examples/serve.py'
STORED = pathlib.Path(__file__).parent / 'released/format_1'
pytestmark = pytest.mark.skipif(
  not SCRIPT.exists(), reason='The examples are not beside the tests.'
)


@contextlib.contextmanager
def _Serving(predictor, **limits):
  """Yields the port."""
  serve = importlib.import_module('examples.serve')
  app = serve.App(predictor, serve.Limits(**limits))
  server = uvicorn.Server(uvicorn.Config(app, log_config=None))
  with socket.create_server(('127.0.0.1', 0)) as listener:
    thread = threading.Thread(target=server.run, args=[[listener]])
    thread.start()
    try:
      yield listener.getsockname()[1]
    finally:
      server.should_exit = True
      thread.join()


def _Send(port, body, path='/predict'):
  """The status and the JSON of the answer. An iterator is sent in chunks."""
  with contextlib.closing(http.client.HTTPConnection('127.0.0.1', port, timeout=100)) as connection:
    connection.request('GET' if body is None else 'POST', path, body)
    response = connection.getresponse()
    return response.status, json.load(response)


def _Ask(port, item):
  return _Send(port, json.dumps({'input': item}))


def _Flac(samples):
  stream = io.BytesIO()
  soundfile.write(stream, samples, hub_sources.RATE, format='FLAC')
  return stream.getvalue()


@pytest.fixture(scope='module')
def embedder(tmp_path_factory):
  """A model's folder, and what gives the vector of a text in NumPy."""
  folder = tmp_path_factory.mktemp('embedder')
  network = sources.Network('bert', sources.WriteHuggingFace(folder))
  sources.WriteHuggingFace(folder, head='')

  def Vector(text):
    ids = [2, *map(sources.VOCAB.index, text.split()), 3]
    return network.Hidden(ids, [0] * len(ids)).mean(axis=0)

  return folder, Vector


@pytest.fixture(scope='module')
def predictor(embedder):
  return zoo.Predictor(embedder[0])


def test_each_bad_request_gets_its_cause(predictor):
  with _Serving(predictor, max_bytes=100) as port:
    for body, status, cause in [
      (b'', 400, 'no body'),
      (b'jack', 400, 'not JSON'),
      (b'{"input": "\xff"}', 400, 'not JSON'),
      (b'{"input": 3}', 400, 'Send {"input": X}'),
      (b'{"input": ["jack", null]}', 400, 'Send {"input": X}'),
      (b'{"input": "jack", "beam_size": 4}', 400, 'Send {"input": X}'),
      (b'{"input": ["jack", "boy"]}', 422, 'has 2 fields, but needs 1'),
      (b'{"input": "\\ud800"}', 422, 'surrogate'),
      (b'{"input": [{"role": "user", "content": "Hi"}]}', 422, 'no chat template'),
      (b' ' * 101, 413, '100 bytes'),
      (iter([b' ' * 60] * 2), 413, '100 bytes'),
      (None, 405, 'Method Not Allowed'),
    ]:
      found, answer = _Send(port, body)
      assert found == status and cause in answer['error']
    assert _Send(port, b'{"input": "jack"}'.ljust(100))[0] == 200


def test_requests_wait_in_one_batch_which_bad_ones_do_not_spoil(predictor, embedder, monkeypatch):
  predict, is_busy, may_go = predictor.Predict, threading.Event(), threading.Event()

  def Predict(items):
    if items == ['all']:
      is_busy.set()
      may_go.wait(60)
    if 'bug' in items:
      raise RuntimeError('A secret.')
    return predict(items)

  monkeypatch.setattr(predictor, 'Predict', Predict)
  items, wanted = ['jack', ['a', 'pair'], 'no work', 'bug'] * 2, [200, 422, 200, 500] * 2
  with _Serving(predictor, max_waiting=7) as port, futures.ThreadPoolExecutor(9) as pool:
    pool.submit(_Ask, port, 'all')
    assert is_busy.wait(60)
    asked = [pool.submit(_Ask, port, item) for item in items]
    wanted[asked.index(next(futures.as_completed(asked)))] = 503  # The last to arrive.
    may_go.set()
    assert [each.result()[0] for each in asked] == wanted
    assert _Send(port, None, '/health')[1] == {'inputs': 8, 'batches': 2}
  for item, (status, answer) in zip(items, (each.result() for each in asked), strict=True):
    assert 'secret' not in answer.get('error', '')
    if status == 200:
      assert answer['predictions'][0]['value'] == pytest.approx(embedder[1](item), abs=1e-4)


@pytest.mark.parametrize(
  'name',
  ['image', *(pytest.param(x, marks=pytest.mark.slow) for x in ('lm', 't5', 'bert_classifier'))],
)
def test_a_stored_run_answers_as_it_did_and_reads_no_path(name, tmp_path):
  recorded = json.loads((STORED / 'recorded.json').read_text())['runs'][name]
  item, (text, score) = recorded['inputs'][0], recorded['predictions'][0]
  with _Serving(zoo.Predictor(shutil.copytree(STORED / name, tmp_path / name))) as port:
    if name == 'image':
      path = STORED / item
      for status, answer in (_Ask(port, str(path)), _Send(port, str(path))):
        assert status == 422 and 'the picture is none of PNG' in answer['error']
    _, answer = _Send(port, path.read_bytes()) if name == 'image' else _Ask(port, item)
  best = answer['predictions'][0]
  assert (best['text'], best['score']) == (text, pytest.approx(score, abs=1e-4))


@pytest.mark.slow
@pytest.mark.parametrize('design', ['whisper', 'wav2vec2'])
def test_a_recording_is_sent_as_the_body(design, tmp_path):
  hub_sources.Write(design, tmp_path)
  path, predictor = tmp_path / 'sound.flac', zoo.Predictor(tmp_path)
  path.write_bytes(_Flac(hub_sources.Sounds()[0]))
  with _Serving(predictor, max_seconds=10) as port:
    assert _Send(port, path.read_bytes())[1]['predictions'][0]['text'] == predictor(str(path))
    assert _Ask(port, str(path))[0] == _Send(port, str(path))[0] == 422
    assert _Send(port, _Flac(np.zeros(11 * hub_sources.RATE)))[0] == 413


@pytest.mark.slow
def test_a_translator_answers(tmp_path):
  predictor = zoo.Predictor(bart_sources.Write('marian', tmp_path))
  with _Serving(predictor) as port:
    assert _Ask(port, 'a dog')[1]['predictions'][0]['text'] == predictor('a dog')


@pytest.mark.slow
def test_the_script_gives_1000_right_answers_to_16_clients(embedder):
  folder, vector = embedder
  words = (itertools.product(sources.WORDS[:10], repeat=count) for count in (1, 2, 3))
  texts = [' '.join(each) for each in itertools.chain(*words)][:1000]
  np.random.default_rng(0).shuffle(texts)
  command = [sys.executable, SCRIPT, folder, '--port=0']
  with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as server:
    try:
      found = (re.search(r'running on http://127\.0\.0\.1:(\d+)', line) for line in server.stderr)
      port = int(next(filter(None, found))[1])
      with futures.ThreadPoolExecutor(16) as clients:
        answers = list(clients.map(lambda text: _Ask(port, text)[1], texts))
      _, counts = _Send(port, None, '/health')
    finally:
      server.terminate()
  vectors = [each['predictions'][0]['value'] for each in answers]
  np.testing.assert_allclose(vectors, list(map(vector, texts)), atol=1e-4)
  assert counts['inputs'] == 1000 and counts['batches'] < 1000
