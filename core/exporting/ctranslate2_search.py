"""A task's search as options for CTranslate2's engine, which takes them with each call."""

from collections.abc import Callable

from zoo.core import codec_task, errors, hyperparams, search
from zoo.core.exporting import ctranslate2_engine, ctranslate2_spec
from zoo.core.serving.network import Network

_Options = dict[str, float | list[list[str]]]
_DECODING_METHODS = (
  'Decode',
  'DecodeWithTheta',
  'SearchProblem',
  'MaxLengths',
  'IdsToText',
  'ReadOut',
  'Combine',
  'FormatLine',
  '_CreateReadout',
)


def Greedy(network: Network, ends: list[int]) -> ctranslate2_engine.Search:
  options = {'beam_size': 1, 'min_decoding_length': 0}
  return ctranslate2_engine.Search(
    network.encoder is not None, network.source_bos is not None, ends, options
  )


def Plan(task: codec_task.GeneratingTask) -> ctranslate2_engine.Plan:
  """How the engine is to predict as the task does. It refuses what the engine would not follow."""
  decode, network = task.params.decode, task.Network()
  methods = (getattr(type(task), name, None) for name in _DECODING_METHODS)
  unfollowed = [each.__qualname__ for each in methods if each and not _IsOurs(each)]
  for name in ('search', 'rules'):
    if not _IsOurs(cls := decode.Get(name).cls):
      unfollowed.append(f'task.decode.{name}, a {cls.__name__}')
  if network.encoder is None and decode.rules.forced_prefix:
    unfollowed.append('task.decode.rules.forced_prefix')
  if unfollowed:
    raise errors.NotSupportedError(
      f'The ctranslate2 engine would not follow {", ".join(unfollowed)}. Leave the engine out.'
    )
  codec = task.codec
  ends = [network.decoder.tokenizer.special.eos] if network.encoder else codec.eos_ids
  method = Greedy(network, ends)._replace(
    options=Options(decode, network), seed=getattr(decode.search, 'seed', None)
  )
  stop = getattr(decode, 'stop', [])
  return ctranslate2_engine.Plan(
    method,
    task._OutputLimit(),
    decode.rules.force_eos,
    decode.n_best,
    [stop] if isinstance(stop, str) else stop,
  )


def _IsOurs(code: Callable[..., None]) -> bool:
  return code.__module__.startswith('zoo.')


def Notes(decode: hyperparams.Params, network: Network) -> list[str]:
  """What to tell a user whose task has rules, since the exported model does not hold them."""
  if not decode.rules.Instantiate().has_any:
    return []
  if network.encoder is None:
    return ['The export does not hold task.decode.rules. Give them to generate_batch.']
  options = ', '.join(f'{name}={value!r}' for name, value in Options(decode, network).items())
  return [f'The export does not hold the search. For one source, give translate_batch: {options}']


def Options(decode: hyperparams.Params, network: Network) -> _Options:
  """The arguments of `translate_batch` that come nearest to `task.decode`, for one source."""
  method, rules, tokens = decode.search, decode.rules, ctranslate2_spec.Vocabulary(network.decoder)
  options: _Options = {}
  if issubclass(method.cls, search.BeamSearch):
    options |= {'beam_size': method.beam_size, 'length_penalty': method.length_penalty}
  elif issubclass(method.cls, search.Sampling):
    options |= {
      'beam_size': 1,
      'sampling_temperature': method.temperature or 1.0,
      'sampling_topk': method.top_k if method.temperature else 1,
      'sampling_topp': method.top_p,
    }
  options |= {
    'min_decoding_length': rules.min_length,
    'max_decoding_length': decode.max_new_tokens - 1 if rules.force_eos else decode.max_new_tokens,
    'no_repeat_ngram_size': rules.no_repeat_ngram_size,
    'repetition_penalty': rules.repetition_penalty,
  }
  if banned := [*([i] for i in rules.banned_ids), *rules.banned_sequences]:
    options['suppress_sequences'] = [[tokens[i] for i in run] for run in banned]
  if rules.forced_prefix:
    options['target_prefix'] = [[tokens[i] for i in rules.forced_prefix]]
  return options
