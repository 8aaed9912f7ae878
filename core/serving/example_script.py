"""Assembling the `example.py` of a LiteRT export from the modules that hold its parts."""

import ast
import importlib.util
import json
import pathlib
import sys
from collections.abc import Iterator
from typing import NamedTuple, TypeAlias

from zoo.core.system.json_value import Json


class File(NamedTuple):
  """An argument that is the path of a file, which the export holds beside the script."""

  name: str
  content: bytes


def JsonFile(name: str, value: Json) -> File:
  return File(name, json.dumps(value, ensure_ascii=False).encode())


Argument: TypeAlias = 'Call | File | str | int | list[int] | None'


class Call:
  """An object that the script makes: a class, named with its module, and its arguments."""

  def __init__(self, qualified_name: str, *arguments: Argument) -> None:
    self.module, _, self.name = qualified_name.rpartition('.')
    self.arguments = arguments

  def Parts(self) -> Iterator['Call | File']:
    """This call, and all calls and files among its arguments."""
    yield self
    for each in self.arguments:
      if isinstance(each, Call):
        yield from each.Parts()
      elif isinstance(each, File):
        yield each


MODEL = Call('zoo.core.serving.standalone.model.Model')


def Write(answerer: Call, folder: pathlib.Path) -> pathlib.Path:
  """Writes the script that answers with `answerer`, and the files that it reads."""
  modules: dict[str, _Module] = {}
  for part in reversed(list(answerer.Parts())):
    if isinstance(part, File):
      (folder / part.name).write_bytes(part.content)
    else:
      _Collect(part.module, modules)
  imports = {line: is_standard for each in modules.values() for line, is_standard in each.imports}
  groups = (
    sorted((x for x in imports if imports[x] == is_standard), key=lambda x: (x[0] == 'f', x))
    for is_standard in (True, False)
  )
  head = '\n\n'.join([modules[answerer.module].docstring, *map('\n'.join, groups)])
  main = f"if __name__ == '__main__':\n  Main({_Expression(answerer)})\n"
  script = folder / 'example.py'
  script.write_text('\n\n\n'.join([head, *(x.body for x in modules.values()), main]), 'utf-8')
  return script


class _Module(NamedTuple):
  """A module's source. Each import comes with whether it is from the standard library."""

  docstring: str
  imports: list[tuple[str, bool]]
  body: str


def _Collect(name: str, modules: dict[str, _Module]) -> None:
  """Adds a module after those of ours that it imports. None of them is run."""
  if name in modules:
    return
  spec = importlib.util.find_spec(name)
  assert spec is not None and spec.origin is not None
  source = pathlib.Path(spec.origin).read_text('utf-8')
  docstring, *statements = ast.parse(source).body
  imports, last = [], docstring
  for node in statements:
    if not isinstance(node, ast.Import | ast.ImportFrom):
      break
    imported = (node.module or '') if isinstance(node, ast.ImportFrom) else node.names[0].name
    package, last = imported.partition('.')[0], node
    if package == 'zoo':
      _Collect(imported, modules)
    else:
      imports.append((ast.unparse(node), package in sys.stdlib_module_names))
  lines = source.splitlines()
  body = '\n'.join(lines[last.end_lineno :]).strip()
  modules[name] = _Module('\n'.join(lines[: docstring.end_lineno]), imports, body)


def _Expression(argument: Argument) -> str:
  if isinstance(argument, Call):
    return f'{argument.name}({", ".join(map(_Expression, argument.arguments))})'
  return f'FOLDER / {argument.name!r}' if isinstance(argument, File) else repr(argument)
