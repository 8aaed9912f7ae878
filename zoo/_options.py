"""The short forms of decoding's params, as flags and as `Predictor`'s options."""

from collections.abc import Mapping, Sequence

from zoo.core import errors
from zoo.core.config import literals
from zoo.core.config.overrides import Override

Option = str | float | Sequence[str] | None


def DecodingOverrides(options: Mapping[str, Option], prefix: str = '') -> list[Override]:
  """The overrides that short forms such as `beam_size` stand for. None means not given."""
  searches = {
    'BeamSearch': ('beam_size', 'length_penalty'),
    'Sampling': ('temperature', 'top_k', 'top_p', 'seed'),
  }
  keys = {name: f'task.decode.search.{name}' for names in searches.values() for name in names}
  keys |= {name: f'task.decode.{name}' for name in ('max_new_tokens', 'n_best', 'reverse', 'stop')}
  keys |= {'weights': 'task.eval.weights', 'timestamps': 'task.decode.timestamps'}
  keys |= {name: f'task.{name}' for name in ('language', 'translate')}
  given = {name: value for name, value in options.items() if value is not None}
  if unknown := given.keys() - keys.keys():
    name = min(unknown)
    raise errors.UnknownParamError(f'{name} is not an option. {errors.Suggest(name, keys)}')
  chosen = {kind: name for kind, names in searches.items() for name in names if name in given}
  if len(chosen) > 1:
    raise errors.BadValueError(
      f'{prefix}{chosen["BeamSearch"]} is for beam search and {prefix}{chosen["Sampling"]} for '
      'sampling. Give one kind.'
    )
  return [Override('task.decode.search', kind, prefix + name) for kind, name in chosen.items()] + [
    Override(keys[name], literals.Format(value), prefix + name) for name, value in given.items()
  ]
