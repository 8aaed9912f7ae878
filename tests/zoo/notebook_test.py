"""What a notebook shows, and the notebook of the manual."""

import pathlib
import pydoc
import subprocess
import sys
from xml.etree import ElementTree

import attrs
import nbformat
import pytest

import zoo
from tests import toy
from zoo.core import base_layer, layers

NOTEBOOK = pathlib.Path(__file__).parents[2] / 'docs/notebook.ipynb'
MARKUP = '<script>alert("a & b")</script>'
needs_docs = pytest.mark.skipif(not NOTEBOOK.exists(), reason='The manual is not beside the tests.')


def _Parsed(shown):
  """The elements, which must be well formed, and their words."""
  root = ElementTree.fromstring(shown._repr_html_())
  assert root.find('.//script') is None
  return root, ' '.join(' '.join(root.itertext()).split())


def test_params_show_values_descriptions_and_templates():
  p = layers.FeedForwardNet.Params().Set(hidden_layer_dims=[4, 2])
  p.Define('note', MARKUP, MARKUP)
  p.Define('others', {MARKUP: [layers.LayerNorm.Params().Set(input_dim=7)]}, 'Nested.')
  p.Define('long', 'x' * 10_000, '')
  root, text = _Parsed(p)
  assert text.startswith('Params FeedForwardNet') and 'hidden_layer_dims [4, 2]' in text
  assert f"note '{MARKUP}' {MARKUP}" in text and '[0] LayerNorm' in text and 'input_dim 7' in text
  assert 'x' * 300 not in text and len(root.findall('.//details[@open]')) == 1


@pytest.mark.parametrize('build', [lambda p: p.Instantiate(), base_layer.Outline])
def test_a_layer_shows_its_children_and_their_weights(build):
  p = layers.FeedForwardNet.Params().Set(name='net', input_dim=3, hidden_layer_dims=[4, 2])
  _, text = _Parsed(build(p))
  assert text.startswith('net FeedForwardNet 26 parameters')
  assert '10 parameters w float32 [4, 2] b float32 [2]' in text


def test_a_result_shows_scores_curves_and_samples(corpus, tmp_path):
  result = zoo.Train(toy.Toy, tmp_path / 'a<b', overrides='train.max_steps:2', data_dir=corpus)
  root, text = _Parsed(attrs.evolve(result, samples=[(MARKUP, 'output', 'reference')]))
  assert 'a<b, at step 2' in text and f'loss {result.scores["loss"]:.4f}' in text
  assert text.endswith(f'{MARKUP} output')
  assert {'Train loss', 'Dev loss'} <= {each.get('aria-label') for each in root.iter('svg')}


def test_help_shows_the_public_calls():
  text = pydoc.render_doc(zoo, renderer=pydoc.plaintext)
  for part in ('Train(model', 'Evaluate(source', 'class Predictor', 'class KerasLayer'):
    assert part in text


@pytest.mark.slow
def test_dir_lists_the_public_calls_without_loading_tensorflow():
  program = 'import sys, zoo; print(*dir(zoo), "tensorflow" in sys.modules)'
  printed = subprocess.check_output([sys.executable, '-c', program], text=True).split()
  assert [x for x in printed if x[0] != '_'] == [*zoo.__all__, 'False']


@needs_docs
def test_the_notebook_is_kept_without_outputs():
  notebook = nbformat.read(NOTEBOOK, as_version=4)
  nbformat.validate(notebook)
  assert not any(cell.get('outputs') or cell.get('execution_count') for cell in notebook.cells)


@needs_docs
@pytest.mark.slow
def test_the_notebook_runs_with_a_bar_that_is_redrawn_and_then_removed(tmp_path):
  import nbclient

  drawn = []

  class Client(nbclient.NotebookClient):
    def process_message(self, msg, *args):
      if msg['msg_type'] == 'update_display_data':
        drawn.append(msg['content']['data']['text/html'])
      return super().process_message(msg, *args)

  notebook = Client(nbformat.read(NOTEBOOK, as_version=4)).execute(cwd=str(tmp_path))
  outputs = [each for cell in notebook.cells for each in cell.get('outputs', ())]
  pages = ''.join(each.get('data', {}).get('text/html', '') for each in outputs)
  assert all(part in pages for part in ('<b>Params</b>', '<b>gate</b>', 'aria-label="Train loss"'))
  assert len({each for each in drawn if '<progress' in each}) > 1 and '<progress' not in pages
  assert outputs[-1].data['text/plain'] == "['1999-03-03', '2021-07-14']"
