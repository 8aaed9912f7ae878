"""Finding params anywhere in an experiment, by a word or by a mistaken key."""

import collections
import difflib
import textwrap
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from zoo.core import errors
from zoo.core.config import literals, tree

_SUGGESTED = 3
_NEAR = 0.8
_REPEATS = 15
_LONGEST_VALUE = 100


class Found(NamedTuple):
  """A param under the key that an override gives it."""

  key: str
  value: str
  description: str

  @property
  def name(self) -> str:
    return self.key.rpartition('.')[2]


def All(roots: Mapping[str, tree.Tree]) -> list[Found]:
  """The params of `task`, then those of the data sets: under `input` where all of them agree."""
  found = [
    each._replace(key=each.key.removeprefix('task.'))
    if each.key.startswith('task.train.')
    else each
    for each in _Params(roots['task'], 'task')
  ]
  by_dataset = {name: list(_Params(p, 'input')) for name, p in roots.items() if name != 'task'}
  for name, params in by_dataset.items():
    for each in params:
      is_shared = all(each in others for others in by_dataset.values())
      found.append(each if is_shared else each._replace(key=name + each.key.removeprefix('input')))
  return list(dict.fromkeys(found))


def _Params(root: tree.Tree, root_key: str) -> Iterator[Found]:
  for path, node in tree.Subtrees(root, root_key):
    for name, (value, description, *_) in tree.Entries(node).items():
      if not isinstance(value, tree.Tree):
        text = 'None' if value is None else literals.Format(value)
      else:
        text = value.cls.__name__ if 'cls' in value else ''
      if text and name != 'cls':
        yield Found(tree.Join(path, name), text, description)


def Search(roots: Mapping[str, tree.Tree], words: Sequence[str], width: int) -> str:
  """Lists the params whose key or description holds every word. Matches by name come first.

  A param that every layer has is listed for each of them only if a word is its name.
  """
  words, every = [word.lower() for text in words for word in text.split()], All(roots)

  def Holds(text: str) -> bool:
    return all(word.replace('-', '') in text.lower().replace('-', '') for word in words)

  found = [each for each in every if Holds(f'{each.key} {each.description}')]
  if not found:
    near = difflib.get_close_matches('_'.join(words), {each.name for each in every}, _SUGGESTED)
    hint = f' Did you mean {" or ".join(near)}?' if near else ''
    raise errors.NotFoundError(f'No param matches {" ".join(words)}.{hint}')
  everywhere = {
    name for name, count in collections.Counter(x.name for x in found).items() if count > _REPEATS
  }
  lines = []
  for each in sorted(found, key=lambda each: (each.name in everywhere, not Holds(each.name))):
    if each.name in everywhere and each.key.count('.') > 1 and each.name not in words:
      continue
    lines.append(f'{each.key}:{each.value:.{_LONGEST_VALUE}}')
    lines += textwrap.wrap(each.description, width, initial_indent='  ', subsequent_indent='  ')
  return '\n'.join(lines)


def WithSuggestions(
  error: errors.UnknownParamError, key: str, roots: Mapping[str, tree.Tree]
) -> errors.UnknownParamError:
  """The error for an unknown key, with the params elsewhere that have its name or a near one."""
  name, every = key.rpartition('.')[2].strip('*'), All(roots)
  names = {each.name for each in every}
  cause, has_near, _ = str(error).partition(' Did you mean ')
  if name in names:
    wanted = [name]
  else:
    wanted = [] if has_near else difflib.get_close_matches(name, names, _SUGGESTED, _NEAR)
  keys = [each.key for each in every if each.name in wanted]
  if not keys or errors.PORTING_PAGE in cause:
    return error
  keys.sort(key=lambda each: -difflib.SequenceMatcher(None, each, key).ratio())
  hint = f'Did you mean {" or ".join(keys[:_SUGGESTED])}?'
  if len(keys) > _SUGGESTED:
    hint += f' --mode=find_params {wanted[0]} lists more.'
  return errors.UnknownParamError(f'{cause.partition(" Choose from: ")[0]} {hint}')
