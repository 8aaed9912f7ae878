"""From text files to packed batches."""

import gzip

import hypothesis
import numpy as np
import pytest
from hypothesis import strategies

from zoo.core import data, errors
from zoo.core.data import notes
from zoo.core.graph import schema
from zoo.tasks.lm import chat, codec, corpus, packing, tokenizer

TEXT = 'One.\nTwo é.\n\n\nThree.\n'
TRAIN, EVAL, PREDICT = data.Purpose


def Texts(folder, **options):
  source = corpus.PlainText.Params().Set(**options).Instantiate()
  return [record.fields[0] for record in source.Records(data.Location('train', str(folder)))]


@pytest.mark.parametrize(
  ('document', 'expected'),
  [
    (None, [TEXT]),
    ('line', ['One.', 'Two é.', 'Three.']),
    ('paragraph', ['One.\nTwo é.', 'Three.']),
    ('file', [TEXT[:-1]]),
  ],
)
def test_documents_of_a_file_as_windows_saves_it(tmp_path, document, expected):
  saved = ('\ufeff' + TEXT.replace('\n', '\r\n')).encode()
  (tmp_path / 'train.txt.gz').write_bytes(gzip.compress(saved))
  assert Texts(tmp_path, document=document) == expected


def test_passages_and_spans_lose_no_character(tmp_path):
  text = TEXT * 10
  (tmp_path / 'train.txt').write_text(text)
  head, tail = (Texts(tmp_path, passage_length=9, span=span) for span in ([0, 0.77], [0.77, 1]))
  assert len(head) > 5
  assert (''.join(head), ''.join(tail)) == (text[:161], text[161:])


@hypothesis.given(strategies.lists(strategies.integers(1, 16), min_size=1, max_size=80))
def test_packing_uses_each_example_once_within_the_planned_rows(sizes):
  lengths = np.array(sizes)
  batching = packing.Packing.Params().Set(batch_size=48, max_length=16).Instantiate()
  plan = [each.members for each in batching.Plan(lengths[:, None])]
  assert sorted(np.concatenate(plan)) == list(range(len(sizes)))
  for members in plan:
    rows = packing.FillRows(lengths[members], 16)
    assert len(rows) <= 3
    assert all(lengths[members][row].sum() <= 16 for row in rows)


def test_packing_wastes_little():
  lengths = np.random.default_rng(0).integers(5, 120, 2000)
  batching = packing.Packing.Params().Instantiate()
  slots = sum(batching.Slots(lengths[each.members]) for each in batching.Plan(lengths[:, None]))
  assert lengths.sum() / slots > 0.99


def test_a_long_document_predicts_each_token_once(tiny):
  made, text = tiny().codec.Instantiate(), 'abcdé fgh\n' * 4
  (windows,) = made.Encode([data.Record((text,))], TRAIN)
  ids, special = made.tokenizer.Encode([text])[0], made.tokenizer.special
  assert [len(each['ids']) for each in windows] == [16, 16, 9]
  assert [i for each in windows for i in each['ids']] == [special.bos, *ids]
  assert [i for each in windows for i in each['labels']] == [*ids, special.eos]
  assert sum(each['num_bytes'][0] for each in windows) == pytest.approx(44)
  (running,) = made.Encode([data.Record((corpus.Passage(text),))], TRAIN)
  assert [i for each in running for i in each['labels']] == ids


def test_only_the_answer_has_weight(tiny):
  made = tiny(separator='\n').codec.Instantiate()
  (examples,) = made.Encode([data.Record(('abc', 'de'))], TRAIN)
  batch = made.Collate(examples, None)
  assert made.tokenizer.Decode(batch.ids[0]) == 'abc\nde'
  assert [made.tokenizer.pieces[i] for i in batch.labels[batch.weights > 0]] == ['d', 'e', '</s>']


def test_text_beyond_the_positions_is_dropped_cut_or_refused(tiny):
  made, pair = tiny().codec.Instantiate(), data.Record(('a' * 20, 'b' * 20))
  assert 'row_length (16 tokens)' in made.Encode([pair], TRAIN)[0].reason
  with notes.Collecting({}) as noted:
    (pieces,) = made.Encode([pair], EVAL)
  assert max(len(each['ids']) for each in pieces) == 16
  assert sum(each['weights'].sum() for each in pieces) == 21
  assert [(x.count, x.warn) for x in noted.values()] == [(1, True)]
  with pytest.raises(errors.BadValueError, match='in.txt, line 3, .* 17 tokens, .* at most 16'):
    made.Encode([data.Record(('a' * 16,), 'in.txt', 3)], PREDICT)


def test_too_many_fields_name_their_line(tiny):
  with pytest.raises(errors.BadValueError, match='line 7, has 2 texts as its prompt'):
    tiny().codec.Instantiate().Encode([data.Record(('a', 'b', 'c'), line=7)], EVAL)


def test_a_chat_has_a_system_prompt_and_alternating_turns(tiny):
  template = '{{ bos_token }}{% for m in messages %}\n{{ m.role }}:{{ m.content }};{% endfor %}'
  made = tiny(chat_template=template, system_prompt='s').codec.Instantiate()
  expected = '<s>system:s;user:a;assistant:b;user:c;'
  assert made.PromptText(data.Record(('a', 'b', 'c'))) == expected


@pytest.mark.parametrize(
  ('template', 'message'),
  [
    ('{{ messages.__class__.__name__ }}', 'unsafe'),
    ('{{ messages.append(1) }}', 'unsafe'),
    ('{{ raise_exception("No system role") }}', 'failed on line 1: No system role'),
    ('\n{% for %}', 'line 2, is not valid Jinja'),
  ],
)
def test_templates_run_in_the_sandbox_and_fail_clearly(template, message):
  with pytest.raises(errors.BadValueError, match=message):
    chat.ChatTemplate(template).Render(['Hi'], 'line 1')


def test_learned_subwords_keep_any_text():
  p = codec.TextCodec.Params().Set(tokenizer=tokenizer.ByteLevelBpe.Params().Set(vocab_size=300))
  made = p.Instantiate()
  made.Prepare(data.TrainingData(lambda: iter([data.Record((TEXT * 5,))]), '', 'subwords'))
  text = '  Three.\n\n\t東京 🙂 '
  assert made.OutputText(made.tokenizer.Encode([text])[0]) == text
  assert len(made.tokenizer.Encode(['Three'])[0]) == 1


@pytest.mark.parametrize('purpose', list(data.Purpose))
def test_the_schema_declares_every_field_of_a_batch(tiny, purpose):
  made = tiny().codec.Instantiate()
  examples = [each for (each,) in made.Encode([data.Record(('ab',))] * 2, purpose)]
  batch, declared = made.Collate(examples, None), made.BatchSchema()
  for path, array in batch.FlattenItems():
    assert (declared[path].dtype, len(declared[path].shape)) == (array.dtype, array.ndim - 1)
  longer = schema.PadTime(declared, batch, 8)
  assert purpose is PREDICT or longer.paddings.tolist() == [[0] * 3 + [1] * 5] * 2
  assert purpose is data.Purpose.TRAIN or longer.prompt.ids.shape == batch.prompt.ids.shape


@pytest.mark.parametrize(
  ('template', 'expected'),
  [  # As Transformers renders them.
    ('{{ tools }} {{ documents }} {{ pad_token is defined }}', 'None None False'),
    ('{{ messages|tojson(true) }}', '[{"role": "user", "content": "\\u00e9<"}]'),
    ('{{ messages|tojson(separators=(",",":")) }}', '[{"role":"user","content":"é<"}]'),
    ('{% set a=1 %}{% generation %}\n {% set a=2 %}x{% endgeneration %}\n{{a}}', 'x1'),
    ('{{ strftime_now("%Y")|int > 2000 }}', 'True'),
  ],
)
def test_templates_have_what_transformers_gives_them(template, expected):
  assert chat.ChatTemplate(template).Render(['é<'], 'line 1') == expected


def test_a_huge_prompt_is_refused_from_its_start(tiny, monkeypatch):
  made, sizes = tiny().codec.Instantiate(), []
  encode = made.tokenizer.Encode
  monkeypatch.setattr(made.tokenizer, 'Encode', lambda x: sizes.extend(map(len, x)) or encode(x))
  with pytest.raises(errors.BadValueError, match='line 2, makes a prompt of over 32 tokens'):
    made.Encode([data.Record(('a' * 5_000_000,), line=2)], PREDICT)
  assert sum(sizes) < 1000


def test_plain_text_has_an_encoding_and_counts_what_its_span_leaves_out(tmp_path):
  (tmp_path / 'train.txt').write_text('café\nthés\n', 'cp1252')
  p, location = corpus.PlainText.Params(), data.Location('train', str(tmp_path))
  with pytest.raises(errors.BadValueError, match='Set encoding to'):
    list(p.Instantiate().Records(location))
  with notes.Collecting({}) as noted:
    (record,) = p.Set(encoding='cp1252', span=[0, 0.5]).Instantiate().Records(location)
  assert record.fields == ('café\n',)
  assert noted['Characters outside the span'].count == 5


def Subwords(text, key, **settings):
  p = codec.TextCodec.Params().Set(tokenizer=tokenizer.ByteLevelBpe.Params().Set(vocab_size=300))
  for path, value in settings.items():
    (p if path in p else p.tokenizer).Set(**{path: value})
  made = p.Instantiate()
  made.Prepare(data.TrainingData(lambda: iter([data.Record((text,))]), '', key))
  return made


def test_subwords_are_learned_from_words_of_bounded_length():
  assert max(map(len, Subwords('a' * 20_000, 'unbroken').tokenizer.pieces)) <= 1000


@pytest.mark.parametrize(
  ('settings', 'count', 'warns'),
  [
    ({'chat_template': '{{ messages[0].content }}<|endoftext|>'}, 2, False),
    (
      {'chat_template': '{{ messages[0].content }}<|endoftext|>', 'split_special_tokens': False},
      4,
      False,
    ),
    ({'separator': '<|endoftext|>', 'start_prompts': False}, 4, True),
    (
      {'separator': '<|endoftext|>', 'start_prompts': False, 'split_special_tokens': True},
      2,
      False,
    ),
  ],
)
def test_only_a_templates_own_tokens_are_special_in_a_chat(settings, count, warns):
  made, text = Subwords(TEXT, 'special', **settings), 'a<|endoftext|>b'
  with notes.Collecting({}) as noted:
    ((example,),) = made.Encode([data.Record((text, text))], data.Purpose.TRAIN)
  ids = [*example['ids'], example['labels'][-1]]
  assert ids.count(made.tokenizer.special.eos) == count
  assert made.tokenizer.backend.decode(ids, False) == f'{text}<|endoftext|>' * 2
  assert sum(x.count for x in noted.values() if x.warn) == (2 if warns else 0)


def test_a_stored_run_reads_a_chat_as_it_first_did():
  p = Subwords(TEXT, 'special').tokenizer.params.Copy().Set(legacy_reading=True)
  made = Subwords(TEXT, 'special', tokenizer=p, chat_template='{{ messages[0].content }}')
  assert made.Encode([data.Record(('<|endoftext|>',))], PREDICT) == [[{'ids': [0]}]]
