"""Chats as lists of messages; streams, and options for one call."""

import json
import logging
import os
import pty
import sys
from concurrent import futures

import pytest

import zoo
from zoo import pretrained
from zoo.core import data, errors
from zoo.core.data import holdout, messages
from zoo.core.runners import line_jobs
from zoo.core.system.output import Output
from zoo.tasks.lm import corpus

# In the words of `hub_folder`: i, j and k start a turn, and h follows its end mark.
TEMPLATE = (
  '{% for m in messages %} {{ {"system": "i", "user": "j", "assistant": "k"}[m.role] }} '
  '{{ m.content }}<end> h{% endfor %}{% if add_generation_prompt %} k{% endif %}'
)
OVERRIDES = {
  'task.codec.chat_template': TEMPLATE,
  'task.decode.max_new_tokens': 6,
  'task.decode.rules.banned_ids': [0],
}


def Chat(*turns):
  """Each turn is a role's first letter, a colon and the content."""
  roles = {role[0]: role for role in messages.ROLES}
  return [{'role': roles[turn[0]], 'content': turn[2:]} for turn in turns]


def Read(tmp_path, *rows, **options):
  (tmp_path / 'train.jsonl').write_text(''.join(json.dumps(row) + '\n' for row in rows))
  reader = corpus.Chats.Params().Set(**options).Instantiate()
  return list(reader.Records(data.Location('train', str(tmp_path))))


@pytest.fixture
def learned(hub_folder):
  """For each example of a chat, its labels as words, in capitals where they count in the loss."""

  def Of(chat, **options):
    p = pretrained.TaskParams(hub_folder('llama'), OVERRIDES).codec
    codec = p.Set(**options).Instantiate()
    (examples,) = codec.Encode([data.Record(messages.Parse(chat, ''))], data.Purpose.TRAIN)
    words = [piece.strip('▁<>') for piece in codec.tokenizer.pieces]
    return [
      ' '.join(
        words[i].upper() if w else words[i] for i, w in zip(x['labels'], x['weights'], strict=True)
      )
      for x in examples
    ]

  return Of


@pytest.fixture
def predictor(hub_folder):
  return zoo.Predictor(hub_folder('llama'), overrides=OVERRIDES)


def test_the_loss_counts_each_of_the_assistants_turns_up_to_its_end_mark(learned):
  chat = Chat('s:a', 'u:b', 'a:c d', 'u:e', 'a:f', 'u:g')
  assert learned(chat, system_prompt='g') == ['a end h j b end h k C D END h j e end h k F END']


def test_the_system_prompt_opens_a_chat_that_has_none(learned):
  assert learned(Chat('u:b', 'a:c'), system_prompt='g') == ['g end h j b end h k C END']


def test_a_template_that_rewrites_earlier_turns_gives_an_example_for_each(learned):
  template = TEMPLATE.replace('m.content', 'm.content if loop.last else m.content[-1]')
  assert learned(Chat('u:b', 'a:c d', 'u:e', 'a:f'), chat_template=template) == [
    'b end h k C D END',
    'b end h k d end h j e end h k F END',
  ]


def test_a_turn_gets_an_end_mark_if_the_template_has_none(learned):
  template = '{% for m in messages %} {{ m.content }}{% endfor %}'
  assert learned(Chat('u:a b', 'a:c'), chat_template=template) == ['b C END']


@pytest.mark.parametrize(
  ('chat', 'options', 'message'),
  [
    (Chat('u:a', 'a:b'), {'chat_template': ''}, 'need a task.codec.chat_template'),
    (Chat('s:a', 'u:b'), {}, 'has no answer'),
    (Chat('u:a', 'a:b', 'a:c'), {}, "needs a message of the user's"),
  ],
)
def test_a_chat_that_cannot_be_learned_is_refused(learned, chat, options, message):
  with pytest.raises(errors.BadValueError, match=message):
    learned(chat, **options)


def test_a_file_may_mix_chats_and_pairs(tmp_path):
  rows = [
    {'messages': [x | {'tool_calls': None} for x in Chat('u:a', 'a:b')]},
    {'prompt': 'c', 'answer': 'd', 'messages': None},
    {'prompt': Chat('s:e', 'u:f'), 'answer': 'g'},
  ]
  assert [repr(each.fields) for each in Read(tmp_path, *rows)] == [
    "(user: 'a', assistant: 'b')",
    "('c', 'd')",
    "(system: 'e', user: 'f', assistant: 'g')",
  ]
  assert Read(tmp_path, rows[0], columns=['prompt'])[0].fields == ('a',)


@pytest.mark.parametrize(
  ('chat', 'message'),
  [
    ('hello', 'where a list of messages is expected'),
    ([], 'where a list of messages is expected'),
    ([{'from': 'human', 'value': 'a'}], 'message 1, .* needs a "role" and a "content"'),
    ([*Chat('u:a'), {'role': 'tool', 'content': 'b'}], "message 2, has the role 'tool'"),
    ([{'role': 'assistant', 'content': '', 'tool_calls': [{}]}], "has 'tool_calls'"),
    ([{'role': 'user', 'content': [{'type': 'image'}]}], 'which is not text'),
  ],
)
def test_a_bad_message_is_named_with_its_line(tmp_path, chat, message):
  with pytest.raises(errors.UserError, match=f'train.jsonl, line 1,.*{message}'):
    Read(tmp_path, {'messages': chat})


def test_chats_that_share_a_system_message_are_held_out_apart():
  is_held = holdout.ByHash(0.5, 100)
  chats = (messages.Parse(Chat('s:a', f'u:{i}', 'a:b'), '') for i in range(20))
  assert {is_held(data.Record(chat)) for chat in chats} == {True, False}


def test_a_predictor_takes_messages(predictor):
  chat = Chat('u:a b', 'a:c', 'u:d')
  (as_turns,) = predictor([('a b', 'c', 'd')])
  assert predictor(chat) == as_turns
  assert predictor([chat, Chat('u:e')]) == [as_turns, predictor('e')]
  first, both = predictor.Score([chat[:2], [*chat, *Chat('a:f g')]])
  assert both - first == pytest.approx(predictor.Score([('a b', 'c', 'd', 'f g')])[0], abs=1e-4)
  with pytest.raises(errors.BadValueError, match="needs a message of the user's"):
    predictor(chat[:2])


def test_options_hold_for_one_call(predictor, hub_folder):
  greedy = predictor('a b')
  samples = [predictor('a b', temperature=2.0, seed=seed) for seed in range(4)]
  fixed = zoo.Predictor(hub_folder('llama'), overrides=OVERRIDES, temperature=2.0, seed=3)
  assert samples[3] == fixed('a b')
  assert len(set(samples)) > 2
  assert predictor._variant.cache_info().misses == 1
  assert predictor('a b') == greedy
  for options, message in [
    ({'temprature': 1}, 'Did you mean temperature'),
    ({'temperature': -1}, 'must be a number, 0 or more'),
    ({'seed': 1.5}, 'seed must be a whole number'),
    ({'weights': 'best'}, 'cannot change for one call'),
  ]:
    with pytest.raises(errors.UserError, match=message):
      predictor('a b', **options)


def test_streams_add_up_to_the_outputs_on_several_threads(predictor):
  prompts = ['a b', 'c', Chat('u:d e f')]
  unread = predictor.Stream('g')
  next(unread)
  with futures.ThreadPoolExecutor(3) as pool:
    streams = list(pool.map(lambda prompt: list(predictor.Stream(prompt)), prompts))
  unread.close()
  assert list(map(''.join, streams)) == predictor(prompts)
  assert list(map(len, streams)) == [6, 6, 6]
  with pytest.raises(errors.TooLongError):
    list(predictor.Stream('a ' * 100))
  engine = predictor._streamer(()).engine
  with engine.Streaming(lambda text: len(text) > 1):  # As when a generator is closed.
    assert engine.Predict([data.Record(('a b',))])[0][0].text == ''.join(streams[0][:2])


def test_a_terminal_remembers_what_fits_until_an_empty_line(predictor, monkeypatch, caplog):
  engine, asked, long = predictor._engine, [], ' '.join('a' * 40)
  predict = engine.Predict
  monkeypatch.setattr(engine, 'Predict', lambda x: asked.append(x[0].fields) or predict(x))
  ours, theirs = pty.openpty()
  os.write(ours, f'a\nb\n{long}\n\nc\n\x04'.encode())
  with (
    open(theirs, closefd=False) as typed,
    open(theirs, 'w') as shown,
    monkeypatch.context() as patch,
  ):
    patch.setattr(sys, 'stdin', typed)
    patch.setattr(sys, 'stdout', shown)
    with caplog.at_level(logging.INFO):
      line_jobs.Run(engine, data.Purpose.PREDICT, None, Output(None))
  os.close(ours)
  first, second = (predict([data.Record(fields)])[0][0].text for fields in asked[:2])
  assert asked == [('a',), ('a', first, 'b'), ('b', second, long), ('c',)]
  assert 'forgets its first exchange' in caplog.text


@pytest.mark.slow
def test_a_model_learns_chats_and_answers_a_file_of_them(hub_folder, tmp_path, run_trainer):
  chat = Chat('s:g', 'u:a', 'a:b c', 'u:d', 'a:e f')
  for split in ('train', 'dev'):
    rows = [chat] * 8 if split == 'train' else [chat, chat[:3]]
    text = ''.join(json.dumps({'messages': each}) + '\n' for each in rows)
    (tmp_path / f'{split}.jsonl').write_text(text)
  overrides = {
    'task.pretrained.source': str(hub_folder('llama')),
    'task.codec.chat_template': TEMPLATE,
    'train.max_steps': 60,
    'train.learning_rate': 0.02,
  }
  run = zoo.Train('lm.pretrained.SmolLm2', tmp_path / 'run', overrides=overrides, data_dir=tmp_path)
  assert run.scores['accuracy'] == run.scores['exact_match'] == 1
  out = run_trainer(f'--logdir={run.logdir}', '--mode=predict', f'--input={tmp_path}/dev.jsonl').out
  assert [json.loads(line)['prediction'] for line in out.splitlines()] == ['e f', 'b c']
