"""Every rule, under every search, against the same searches in plain Python."""

import collections
import math

import numpy as np
import pytest
import tensorflow as tf

from tests.core.exporting import tiny
from zoo.core import errors, search
from zoo.core.codec_task.engine import Engine
from zoo.core.importing import generation
from zoo.core.nested_map import NestedMap
from zoo.core.seq2seq import Seq2SeqTask

CLASSES, EOS_IDS, STATES = 6, [0, 5], 97
TABLE = np.random.default_rng(1).normal(0, 1.5, (STATES, CLASSES)).astype(np.float32)
PROMPTS = [[1], [2, 3, 2], [4, 4, 1, 3, 4], [3, 1], [2], [1, 2, 3, 1, 2]]
LIMITS = [7, 5, 6, 1, 7, 3]
RULES = {
  'forced_prefix': {'forced_prefix': [4, 2]},
  'banned_ids': {'banned_ids': [1, 5]},
  'banned_sequences': {'banned_sequences': [[2, 3], [3, 1, 2], [1, 1], [4]]},
  'min_length': {'min_length': 4},
  'unigrams': {'no_repeat_ngram_size': 1},
  'bigrams': {'no_repeat_ngram_size': 2, 'min_length': 6},
  'trigrams': {'no_repeat_ngram_size': 3, 'banned_ids': [0, 4, 5]},
  'repetition_penalty': {'repetition_penalty': 30.0},
  'force_eos': {'force_eos': True},
  'renormalize': {'renormalize': True, 'banned_ids': [2, 3]},
  'nothing_left': {'no_repeat_ngram_size': 1, 'min_length': 9, 'renormalize': True},
  'all': {
    'forced_prefix': [3],
    'banned_ids': [3],
    'banned_sequences': [[3, 2]],
    'min_length': 3,
    'no_repeat_ngram_size': 2,
    'repetition_penalty': 1.5,
    'force_eos': True,
    'renormalize': True,
  },
}
EACH_RULE = pytest.mark.parametrize('rules', RULES.values(), ids=RULES)


def _State(tokens):
  state = 0
  for token in tokens:
    state = (7 * state + token + 1) % STATES
  return state


def _Normalized(scores):
  total = math.log(sum(math.exp(each) for each in scores))
  return [each - total for each in scores]


def _Ruled(scores, prompt, output, limit, rules):
  """The scores of the next token, from the words of the rules' descriptions."""
  seen, size, ruled = [*prompt, *output], rules.get('no_repeat_ngram_size'), []
  for token, score in enumerate(scores):
    longer = [*seen, token]
    if token in seen:
      penalty = rules.get('repetition_penalty', 1)
      score = score / penalty if score > 0 else score * penalty
    is_banned = (
      token in rules.get('banned_ids', [])
      or any(longer[-len(run) :] == run for run in rules.get('banned_sequences', []))
      or (token in EOS_IDS and len(output) < rules.get('min_length', 0))
      or (size and any(seen[i : i + size] == longer[-size:] for i in range(len(seen))))
    )
    ruled.append(-math.inf if is_banned else score)
  if max(ruled) == -math.inf:
    ruled[EOS_IDS[0]] = scores[EOS_IDS[0]]
  forced = rules.get('forced_prefix', [])[len(output) :]
  if rules.get('force_eos') and len(output) + 1 == limit:
    forced = EOS_IDS
  if forced:
    ruled = [0 if token == forced[0] else -math.inf for token in range(len(scores))]
  return _Normalized(ruled) if rules.get('renormalize') else ruled


def _Logits(prompt, output):
  return TABLE[_State([*prompt, *output])].tolist()


def _IsOver(output, limit):
  return bool(output) and (output[-1] in EOS_IDS or len(output) == limit)


def _Greedy(prompt, limit, rules):
  output = []
  while not _IsOver(output, limit):
    scores = _Ruled(_Logits(prompt, output), prompt, output, limit, rules)
    output.append(scores.index(max(scores)))
  return output


def _Chances(prompt, limit, rules, output=(), chance=1.0):
  """Each whole output that sampling can give, with its probability."""
  if _IsOver(output, limit):
    yield output, chance
    return
  scores = _Ruled(_Logits(prompt, output), prompt, output, limit, rules)
  for token, score in enumerate(_Normalized(scores)):
    if score > -math.inf:
      yield from _Chances(prompt, limit, rules, (*output, token), chance * math.exp(score))


def _Beam(prompt, limit, rules, size, early_stopping):
  alive, finished = [(0.0, [])], []
  while alive:
    longer = []
    for total, output in alive:
      scores = _Ruled(_Normalized(_Logits(prompt, output)), prompt, output, limit, rules)
      longer += [(total + x, [*output, i]) for i, x in enumerate(scores) if x > -math.inf]
    longer.sort(reverse=True)
    finished += [(total / len(x), x) for total, x in longer[:size] if _IsOver(x, limit)]
    finished = sorted(finished, reverse=True)[:size]
    alive = [(total, x) for total, x in longer if not _IsOver(x, limit)][:size]
    is_full = len(finished) == size
    if alive and is_full and (early_stopping or alive[0][0] / len(alive[0][1]) <= finished[-1][0]):
      break
  return finished


def _Run(method, prompts, limits, rules, in_graph=False):
  def Step(ids, t, state, shared):
    code = (7 * state.code + ids + 1) % STATES
    return tf.gather(TABLE, code), NestedMap(code=code)

  longest = max(map(len, prompts))
  context = tf.constant([[-1] * (longest - len(each)) + each for each in prompts])
  problem = search.Problem(
    Step,
    first_ids=context[:, -1],
    state=NestedMap(code=tf.constant([_State(each[:-1]) for each in prompts])),
    shared=NestedMap(),
    max_lengths=tf.constant(limits),
    eos_ids=EOS_IDS,
    rules=search.Rules.Params().Set(**rules).Instantiate(),
    context=context if longest > 1 else None,
  )

  def Search():
    return method.Instantiate().Run(problem)

  found = tf.function(Search, autograph=False)() if in_graph else Search()
  return [
    [(score, ids[:length]) for ids, length, score in zip(*row, strict=True) if score != -math.inf]
    for row in zip(*(each.numpy().tolist() for each in found), strict=True)
  ]


@EACH_RULE
@pytest.mark.parametrize('prompts', [PROMPTS, [each[-1:] for each in PROMPTS]], ids=['lm', 'start'])
def test_greedy_search(rules, prompts):
  found = _Run(search.BeamSearch.Params().Set(beam_size=1), prompts, LIMITS, rules)
  wanted = [_Greedy(*row, rules) for row in zip(prompts, LIMITS, strict=True)]
  assert [ids for ((_, ids),) in found] == wanted
  assert wanted != [_Greedy(*row, {}) for row in zip(prompts, LIMITS, strict=True)]


@EACH_RULE
@pytest.mark.parametrize('early_stopping', [False, True])
def test_beam_search(rules, early_stopping):
  method = search.BeamSearch.Params().Set(beam_size=3, early_stopping=early_stopping)
  found = _Run(method, PROMPTS, LIMITS, rules, in_graph=rules is RULES['all'])
  for row, prompt, limit in zip(found, PROMPTS, LIMITS, strict=True):
    scores, outputs = zip(*_Beam(prompt, limit, rules, 3, early_stopping), strict=True)
    assert tuple(ids for _, ids in row) == outputs
    assert [score for score, _ in row] == pytest.approx(scores, abs=1e-5)


@EACH_RULE
def test_sampling(rules):
  count, prompt, limit = 4000, PROMPTS[2], 4
  found = _Run(search.Sampling.Params(), [prompt] * count, [limit] * count, rules)
  drawn = collections.Counter(tuple(ids) for ((_, ids),) in found)
  chances = dict(_Chances(prompt, limit, rules))
  assert drawn.keys() <= chances.keys()
  assert {ids: drawn[ids] / count for ids in chances} == pytest.approx(chances, abs=0.03)


def test_a_language_model_does_not_repeat_its_prompt(tmp_path):
  p = tiny.Gpt2()
  p.decode.rules.Set(no_repeat_ngram_size=1, min_length=6)
  task = tiny.Build(p, tmp_path, num_fields=1)
  written = []
  task.IdsToText = lambda ids: written.append(list(ids)) or ''
  Engine(task).Predict(tiny.Records(['A dog']))
  (prompt,) = task.codec.tokenizer.Encode(['A dog'])
  assert len(set(written[0]) - set(prompt)) == 6


@pytest.mark.parametrize(
  ('rules', 'message'),
  [
    ({'forced_prefix': [6]}, 'forced_prefix holds 6, but the model has only 6 ids'),
    ({'banned_sequences': [[1, 9]]}, 'banned_sequences holds 9'),
    ({'banned_sequences': [1, 2]}, 'a list of lists of token ids'),
    ({'banned_ids': list(range(CLASSES))}, 'bans every id'),
  ],
)
def test_a_rule_that_cannot_hold_is_refused(rules, message):
  with pytest.raises(errors.BadValueError, match=message):
    _Run(search.BeamSearch.Params(), PROMPTS, LIMITS, rules)


@pytest.mark.parametrize(
  'method',
  [search.BeamSearch.Params().Set(beam_size=3), search.Sampling.Params().Set(top_k=4, top_p=0.9)],
  ids=['beam', 'sampling'],
)
def test_rules_hold_under_xla(method):
  compiled = method.Copy().Set(loop=search.FixedShapes.Params().Set(xla=True))
  found, wanted = (_Run(each, PROMPTS, LIMITS, RULES['all']) for each in (compiled, method))
  assert [[ids for _, ids in row] for row in found] == [[ids for _, ids in row] for row in wanted]


def test_an_export_says_that_it_leaves_out_a_users_own_rules():
  class Own(search.Rules):
    pass

  decode = Seq2SeqTask.Params().decode.Set(rules=Own.Params())
  (note,) = generation.Describe(decode, eos=2)[1]
  assert 'cannot hold task.decode.rules.cls' in note
