"""A task's search as options for CTranslate2's engine, which takes them with each call."""

from zoo.core import hyperparams, search
from zoo.core.exporting import ctranslate2_spec
from zoo.core.serving.network import Network

_Options = dict[str, float | list[list[str]]]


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
