"""Tokenizers in a graph against the same tokenizers in Python."""

import numpy as np
import pytest
import tensorflow as tf

from tests.core.exporting import tiny
from zoo import pretrained
from zoo.core import data
from zoo.core.serving import graph_text, graph_tokenizers
from zoo.tasks.bert.tokenizer import WordPiece
from zoo.tasks.t5.tokenizer import T5Tokenizer

TEXTS = tiny.SENTENCES + tiny.ODD_TEXTS


def Learned(p):
  tokenizer = p.Set(name='tokenizer').Instantiate()
  records = tiny.Records([*tiny.SENTENCES, 'wal@@ l@@ s'])
  tokenizer.Prepare(data.TrainingData(lambda: iter(records), '', p.ToText()), lambda x: x.fields)
  return tokenizer


@pytest.mark.parametrize(
  'p',
  [
    data.SentencePiece.Params().Set(vocab_size=60),
    data.Characters.Params(),
    data.VocabularyFile.Params(),
    T5Tokenizer.Params().Set(vocab_size=48, num_sentinels=4),
  ],
  ids=lambda p: p.cls.__name__,
)
def test_both_directions_agree(p):
  tokenizer = Learned(p)
  in_graph = graph_tokenizers.Of(tokenizer)
  assert in_graph.Encode(tf.constant(TEXTS)).to_list() == tokenizer.Encode(TEXTS)
  rng = np.random.default_rng(0)
  rows = [rng.integers(0, tokenizer.vocab_size + 2, i % 9).tolist() for i in range(300)]
  for batch in (rows, [[]]):
    texts = in_graph.Decode(tf.ragged.constant(batch, tf.int32, ragged_rank=1)).numpy()
    assert [each.decode() for each in texts] == list(map(tokenizer.Decode, batch))


def test_word_pieces_agree():
  tokenizer = Learned(WordPiece.Params().Set(vocab_size=100))
  in_graph = graph_tokenizers.Of(tokenizer, decodes=False)
  assert in_graph.Encode(tf.constant(TEXTS)).to_list() == tokenizer.Encode(TEXTS)


@pytest.mark.slow
@pytest.mark.parametrize(
  'name', ['google-bert/bert-base-uncased', 'google-bert/bert-base-cased', 'google-t5/t5-small']
)
def test_released_tokenizers_agree_on_random_unicode(name):
  tokenizer = pretrained.TaskParams(name).codec.tokenizer.Instantiate()
  rng = np.random.default_rng(0)
  noise = [''.join(map(chr, rng.integers(1, 2 ** (7 + i % 9), 12))) for i in range(2000)]
  encoded = graph_tokenizers.Of(tokenizer, decodes=False).Encode(tf.constant(TEXTS + noise))
  assert encoded.to_list() == tokenizer.Encode(TEXTS + noise)


def test_white_space_is_what_python_calls_so():
  characters = [each for each in graph_text.EveryCharacter() if each < '\u3100']
  blank = graph_text.IsBlank(tf.constant(characters)).numpy().tolist()
  assert blank == [each.isspace() for each in characters]
  lines = graph_text.OneLine(tf.constant(TEXTS)).numpy()
  assert [each.decode() for each in lines] == list(map(data.OneLine, TEXTS))
