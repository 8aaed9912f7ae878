"""Writes the reference: a page for each public module, from its docstrings and its params."""

import collections
import functools
import html
import importlib
import inspect
import re
import textwrap

from tests import surface
from zoo import trainer
from zoo.core import hyperparams

_INTRODUCTION = """# Reference

Every public function, class, method, param and flag, generated from the source.

- A class lists the params that it adds or sets otherwise, and then names those that it inherits,
  with links to their tables. A default that is a class is a template: that class's params, which
  the owner may have preset.
- A class lists the methods that it adds or changes. The others are those of its bases.
- A method whose name starts with `_` is a hook, which a subclass overrides or calls.
- In shapes, B is the batch size, T and S are lengths, D is a number of features, and V is a number
  of classes. Paddings are 1 at padded positions and 0 elsewhere.
- `theta` holds a layer's weights: pass `layer.theta` or, from a parent, `theta.<child>`.
"""
_SECTION = re.compile(r'(Args|Attributes|Returns|Yields|Raises):\n(.*)', re.DOTALL)
_LONGEST_LISTED_GROUP = 7


def Pages():
  """The text of each page, by its path within docs/."""
  pages = {f'reference/{page}.md': _Page(page, names) for page, names in _NamesByPage().items()}
  return {'reference.md': _Index(), **pages}


def Members(cls):
  """The public methods and properties that a class defines, or takes from an internal base."""
  bases = {x for base in _Bases(cls) if base in _Public() for x in base.__mro__}
  found = {}
  for owner in cls.__mro__:
    if not IsOurs(owner) or owner in bases:
      continue
    for name, member in vars(owner).items():
      is_constructor = name == '__init__' and not hasattr(cls, 'Params')
      is_public = name[0] != '_' or name in (*surface.HOOKS, '__call__') or is_constructor
      if is_public and _IsWritten(Function(member)):
        found.setdefault(name, member)
  return found


def Function(member):
  """The plain function behind a method or a property."""
  for wrapped in ('fget', 'func', '__func__'):
    member = getattr(member, wrapped, member)
  return inspect.unwrap(member)


def Docstring(cls, name):
  """That of a method or a property or, if it has none, of the nearest one that it overrides."""
  members = (vars(x)[name] for x in cls.__mro__ if IsOurs(x) and name in vars(x))
  return next(filter(None, (Function(member).__doc__ for member in members)), None)


def Items(docstring, title):
  """The text of each item of a section such as `Args:`, by the item's name."""
  for block in inspect.cleandoc(docstring).split('\n\n'):
    if (section := _SECTION.fullmatch(block)) and section[1] == title:
      items = re.split(r'\n(?! )', textwrap.dedent(section[2]))
      return dict(item.split(': ', 1) for item in items)
  return {}


def IsOurs(x):
  """Whether it is a function or a class of paramzoo."""
  is_described = inspect.isclass(x) or (callable(x) and inspect.isfunction(inspect.unwrap(x)))
  return is_described and (x.__module__ or '').partition('.')[0] == 'zoo'


def _IsWritten(x):
  """Whether it is a function in our source, and not one that attrs or NamedTuple made."""
  return inspect.isfunction(x) and IsOurs(x) and x.__code__.co_filename.endswith('.py')


@functools.cache
def _Public():
  """The functions and classes of ours whose calls are public."""
  return set(filter(IsOurs, surface.Public().values()))


@functools.cache
def _Names():
  """The public names, and the stored name of each further class that has params."""
  stored = {'.'.join(key): x for key, x in surface.Configurables().items() if x not in _Public()}
  return surface.Public() | stored


@functools.cache
def _Homes():
  """The name under which each function or class is described: if it can be, in its own module."""
  homes = {}
  for name, x in _Names().items():
    if IsOurs(x):
      is_own = name == f'{x.__module__}.{x.__name__}'
      if is_own or x not in homes:
        homes[x] = name
  return homes


def _Split(name):
  """Maps `zoo.tasks.lm.recipes.Llama` to the page `zoo.tasks.lm` and the title `recipes.Llama`."""
  page = '.'.join(name.split('.')[:-1][:3])
  return page, name.removeprefix(f'{page}.')


def _NamesByPage():
  pages = collections.defaultdict(list)
  for name in sorted(_Names()):
    pages[_Split(name)[0]].append(name)
  return dict(sorted(pages.items()))


def _Home(name):
  """The name under which this one is described; None for a constant or another library's."""
  x = _Names()[name]
  return _Homes()[x] if IsOurs(x) else None


def _Link(text, name, folder=''):
  page, title = _Split(name)
  return f'[`{text}`]({folder}{page}.md#{title.replace(".", "").lower()})'


def _Index():
  groups = {'The top level': [], 'The families': [], 'The core': [], 'Only for Lingvo code': []}
  top, families, core, porting = groups.values()
  for page, names in _NamesByPage().items():
    module = importlib.import_module(page)
    if page == 'zoo.compat' or module.__name__.startswith('zoo.core.porting'):
      rows = porting
    elif page.startswith('zoo.core'):
      rows = core
    else:
      rows = families if page.startswith('zoo.tasks') else top
    links = [_Link(x.rpartition('.')[2], _Home(x), 'reference/') for x in names if _Home(x)]
    summary = _Cell(module.__doc__.partition('\n')[0])
    rows.append(f'- [**{page}**](reference/{page}.md): {summary}')
    if links:
      rows.append(f'  {", ".join(links)}')
  sections = [f'## {title}\n\n' + '\n'.join(rows) + '\n' for title, rows in groups.items()]
  return '\n'.join([_INTRODUCTION, *sections])


def _Page(page, names):
  summary = importlib.import_module(page).__doc__
  is_command = page == 'zoo.trainer'  # The rest of its docstring is the examples of --help.
  blocks = [f'# {page}', *_Prose(summary.partition('\n')[0] if is_command else summary)]
  titles = {name: _Split(name)[1] for name in names}
  if aliases := [_Link(titles[x], _Home(x)) for x in names if _Home(x) not in (x, None)]:
    blocks.append(f'These names stand for ones that are described elsewhere: {", ".join(aliases)}.')
  if others := [f'`{titles[x]}`' for x in names if not _Home(x)]:
    blocks.append(f'Constants, modules and re-exports from other libraries: {", ".join(others)}.')
  for name in names:
    if _Home(name) == name:
      x = _Names()[name]
      blocks.append(f'## {titles[name]}')
      blocks += _Class(x) if inspect.isclass(x) else [_Call(x.__name__, x), *_Prose(x.__doc__)]
  if is_command:
    blocks += ['## Flags', _Flags()]
  return '\n\n'.join(blocks) + '\n'


def _Flags():
  own = [trainer._OWN[name] for name in trainer._OWN]
  rows = []
  for flag in sorted([*trainer.FLAGS.get_flags_for_module(trainer), *own], key=lambda x: x.name):
    # absl puts the choices before the help, and a note after that of a flag that may be repeated.
    text = flag.help.partition(';\n')[0]
    if choices := getattr(flag.parser, 'enum_values', ()):
      text = f'{text.partition(">: ")[2]} The choices are {", ".join(f"`{x}`" for x in choices)}.'
    rows.append((f'--{flag.name}', flag.default, text))
  return _Table('Flag', rows)


def _Bases(cls):
  return [base for base in cls.__mro__[1:] if base in _Homes()]


def _Class(cls):
  blocks = _Prose(cls.__doc__)
  if bases := [_Link(base.__name__, _Homes()[base]) for base in _Bases(cls)]:
    blocks.append(f'Bases: {", ".join(bases)}.')
  if issubclass(cls, hyperparams.Configurable):
    blocks += _Params(cls)
  if cls not in _Public():
    return blocks
  members = Members(cls)
  is_record = hasattr(cls, '_fields') or hasattr(cls, '__attrs_attrs__')
  if is_record or '__init__' in members:
    blocks.insert(0, _Call(cls.__name__, cls))
  if constructor := members.pop('__init__', None):
    blocks += _Prose(constructor.__doc__ or '')
  aliases = [name for name, member in members.items() if Function(member).__name__ != name]
  if aliases:
    blocks.append(f'Further methods: {", ".join(f"`{name}`" for name in aliases)}.')
  for name, member in members.items():
    if name not in aliases and not _AddsNothing(cls, name):
      blocks += [f'### `{cls.__name__}.{name}`', _Member(name, member)]
      blocks += _Prose(Docstring(cls, name))
  return blocks


def _AddsNothing(cls, name):
  """Whether a method has the text and the signature of a public base's."""
  return any(
    Docstring(base, name) == Docstring(cls, name)
    and surface.Signature(getattr(base, name)) == surface.Signature(getattr(cls, name))
    for base in _Bases(cls)
    if base in _Public() and hasattr(base, name)
  )


def _Member(name, member):
  if isinstance(member, property | functools.cached_property):
    return '*Property.*'
  is_plain = inspect.isfunction(member)
  return _Call(name, Function(member), '' if is_plain else f'@{type(member).__name__}\n')


def _Call(name, function, decorator=''):
  """The signature as a block of code, without annotations."""
  parts = []
  for each in inspect.signature(function).parameters.values():
    if each.kind is each.KEYWORD_ONLY and not any(part.startswith('*') for part in parts):
      parts.append('*')
    if each.default is not each.empty:
      parts.append(f'{each.name}={_Default(each.default)}')
    elif each.name not in ('self', 'cls') or not (decorator or '.' in function.__qualname__):
      parts.append(str(each.replace(annotation=each.empty)))
  line = f'{name}({", ".join(parts)})'
  lines = textwrap.fill(line, 90, subsequent_indent='    ', break_long_words=False)
  return f'```py\n{decorator}{lines}\n```'


def _Default(value):
  if inspect.isclass(value) or inspect.isfunction(value):
    return value.__name__ if value.__name__.isidentifier() else '...'
  return repr(value) if len(repr(value)) < 30 and repr(value) != 'NOTHING' else '...'


@functools.cache
def _OwnParams(cls):
  return surface.OwnParams(cls)[1]


def _Params(cls):
  """The table of its own params, and the names of the others by the base that has their rows."""
  own = _OwnParams(cls)
  blocks = [_Table('Param', own)] if own else []
  left = [row for row in surface.Params(cls.Params()) if row not in own]
  lines = []
  for base in _Bases(cls):
    theirs = _OwnParams(base) if issubclass(base, hyperparams.Configurable) else []
    if keys := [row[0] for row in left if row in theirs]:
      lines.append(f'- From {_Link(base.__name__, _Homes()[base])}: {_Keys(keys)}')
      left = [row for row in left if row not in theirs]
  assert not left, f'No table has these params of {cls.__name__}: {left}'
  return [*blocks, 'Inherited params:', '\n'.join(lines)] if lines else blocks


def _Keys(keys):
  """A long group, such as `train`, stands as `train.*`."""
  groups = [key.partition('.')[0] for key in keys]
  shown = [
    f'{group}.*' if groups.count(group) > _LONGEST_LISTED_GROUP else key
    for key, group in zip(keys, groups, strict=True)
  ]
  return ', '.join(f'`{key}`' for key in dict.fromkeys(shown))


def _Table(title, rows):
  lines = [f'| {title} | Default | Meaning |', '|---|---|---|']
  for key, default, text in rows:
    shown = 'None' if default == 'NoneType' else default
    lines.append(f'| `{key}` | `{shown}` | {_Cell(text)} |')
  return '\n'.join(lines)


def _Prose(docstring):
  """The blocks of Markdown for a docstring in Google's style."""
  blocks = []
  for block in filter(None, inspect.cleandoc(docstring).split('\n\n')):
    section = _SECTION.fullmatch(block)
    if not section:
      blocks.append(_Escaped(block))
    elif section[1] in ('Returns', 'Yields'):
      blocks.append(f'**{section[1]}:** {_Line(section[2])}')
    else:
      items = Items(docstring, section[1]).items()
      blocks += [f'**{section[1]}:**', '\n'.join(f'- `{k}`: {_Line(text)}' for k, text in items)]
  return blocks


def _Cell(text):
  return _Line(text).replace('|', r'\|')


def _Line(text):
  return _Escaped(' '.join(text.split()))


def _Escaped(text):
  """Keeps Markdown from reading HTML or emphasis into what is not between backquotes."""
  parts = text.split('`')
  for i in range(0, len(parts), 2):
    parts[i] = re.sub(r'\*(?! )', r'\\*', html.escape(parts[i], quote=False))
  return '`'.join(parts)
