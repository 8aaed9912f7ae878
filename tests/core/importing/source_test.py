"""Hub names, against a mock hub on the loopback address."""

import hashlib
import http.server
import json
import threading
import types

import huggingface_hub
import pytest
from huggingface_hub import constants, file_download

from zoo.core import errors
from zoo.core.importing.source import Source

COMMITS = {'main': 'a' * 40, 'v1': 'b' * 40, 'a' * 40: 'a' * 40, 'b' * 40: 'b' * 40}
FILES = ('config.json', 'model.safetensors')


class Hub(http.server.BaseHTTPRequestHandler):
  def do_HEAD(self):
    _, _, model, _, revision, name = self.path.split('/')
    if model == 'gated':
      return self.Answer(401, {'X-Error-Code': 'GatedRepo'})
    if revision not in COMMITS:
      return self.Answer(404, {'X-Error-Code': 'RevisionNotFound'})
    headers = {'X-Repo-Commit': COMMITS[revision]}
    if name not in FILES:
      return self.Answer(404, headers | {'X-Error-Code': 'EntryNotFound'})
    body = json.dumps({'commit': COMMITS[revision][0]}).encode()
    etag = hashlib.sha256(name.encode() + body).hexdigest()
    self.Answer(200, headers | {'ETag': etag}, len(body))
    if self.command == 'GET' and model != 'dropped':
      self.wfile.write(body)

  do_GET = do_HEAD

  def Answer(self, status, headers, size=0):
    self.send_response(status)
    for key, value in (headers | {'Content-Length': str(size)}).items():
      self.send_header(key, value)
    self.end_headers()

  def log_message(self, *_):
    pass


@pytest.fixture(autouse=True)
def hub(tmp_path, monkeypatch):
  with http.server.HTTPServer(('127.0.0.1', 0), Hub) as server:
    url = f'http://127.0.0.1:{server.server_port}'
    template = constants.HUGGINGFACE_CO_URL_TEMPLATE.replace(constants.ENDPOINT, url)
    monkeypatch.setattr(constants, 'HUGGINGFACE_CO_URL_TEMPLATE', template)
    monkeypatch.setattr(constants, 'ENDPOINT', url)
    monkeypatch.setattr(constants, 'HF_HUB_CACHE', str(tmp_path))
    monkeypatch.setattr(constants, 'HF_HUB_DISABLE_IMPLICIT_TOKEN', True)
    monkeypatch.setattr(constants, 'HF_HUB_DISABLE_TELEMETRY', True)
    monkeypatch.setattr(file_download.time, 'sleep', lambda _: None)
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield
    server.shutdown()


def test_a_revision_is_pinned():
  assert Source('a/model').Json('config.json') == {'commit': 'a'}
  assert Source('a/model@v1').Json('config.json') == {'commit': 'b'}
  assert Source('a/model@v1').location == 'a/model@v1'
  assert Source('a/model@v1').Find('other.json') is None


@pytest.mark.parametrize(
  ('name', 'message'),
  [
    ('a/model@v2', 'no branch, tag or commit v2'),
    ('a/gated', 'is gated: .* `hf auth login`'),
    ('a/dropped', 'The download did not finish'),
  ],
)
def test_a_failure_names_its_mend(name, message):
  with pytest.raises(errors.NotFoundError, match=message):
    Source(name).Find('config.json')


def test_offline_a_model_with_weights_is_taken_as_whole(monkeypatch, caplog):
  huggingface_hub.hf_hub_download('a/partial', FILES[0])
  for name in FILES:
    huggingface_hub.hf_hub_download('a/whole', name)
  monkeypatch.setattr(constants, 'HF_HUB_OFFLINE', True)
  assert Source('a/whole').Json('config.json') == {'commit': 'a'}
  assert Source('a/whole').Find('other.json') is None
  assert 'out of reach' in caplog.text
  with pytest.raises(errors.NotFoundError, match='other.json cannot be fetched'):
    Source('a/partial').Find('other.json')


def test_offline_a_snapshots_listing_says_what_the_model_has(monkeypatch):
  listing = [types.SimpleNamespace(path=name) for name in FILES]
  monkeypatch.setattr(huggingface_hub, 'get_cached_repo_tree', lambda *_, **__: listing)
  monkeypatch.setattr(constants, 'HF_HUB_OFFLINE', True)
  assert Source('a/model').Find('other.json') is None
  with pytest.raises(errors.NotFoundError, match='config.json cannot be fetched'):
    Source('a/model').Find('config.json')
