"""Where a pretrained model's files are: a folder, or a name on the Hugging Face hub."""

import json
import os
import pathlib
import re
from collections.abc import Mapping, Sequence
from typing import Any

from zoo.core import errors

Json = bool | int | float | str | Sequence['Json'] | Mapping[str, 'Json'] | None

_HUB_NAME = re.compile(r'\w[\w.-]*(/\w[\w.-]*)?')


class Source:
  """Finds files by name, and downloads only those that are asked for."""

  def __init__(self, name: str | os.PathLike[str]) -> None:
    self.name = os.fspath(name)
    path = pathlib.Path(self.name).expanduser()
    # A TensorFlow checkpoint's prefix stands for its index file.
    places = (path, pathlib.Path(f'{path}.index')) if self.name else ()
    self.path = next(filter(os.path.exists, places), None)
    if self.path is None and not _HUB_NAME.fullmatch(self.name):
      raise errors.NotFoundError(
        f'There is no folder {self.name!r}, and that is not a hub name either.'
      )

  @property
  def location(self) -> str:
    """A name that means the same in any working directory."""
    return self.name if self.path is None else os.path.abspath(os.path.expanduser(self.name))

  @property
  def is_logdir(self) -> bool:
    return self.path is not None and (self.path / 'control/params.json').exists()

  def Find(self, file_name: str) -> pathlib.Path | None:
    """The local path of a file, or None if the model has no such file."""
    if self.path is not None:
      return self.path / file_name if (self.path / file_name).exists() else None
    hub = errors.ImportExtra('huggingface_hub', 'pretrained')
    try:
      return pathlib.Path(hub.hf_hub_download(self.name, file_name))
    except hub.errors.RemoteEntryNotFoundError:
      return None
    except (OSError, ValueError, hub.errors.EntryNotFoundError) as error:
      if hub.try_to_load_from_cache(self.name, file_name) is not None:  # Known not to exist.
        return None
      if getattr(getattr(error.__cause__, 'response', None), 'status_code', None) == 404:
        return None  # A mirror's answer, which lacks the hub's own error code.
      raise errors.NotFoundError(
        f'{self.name} is not a folder, and its {file_name} cannot be fetched from the hub: '
        f'{str(error).splitlines()[0][:200]}\n'
        'Check the name and the network, or give a folder that holds the model.'
      ) from None

  def Require(self, file_name: str) -> pathlib.Path:
    path = self.Find(file_name)
    if path is None:
      raise errors.NotFoundError(f'{self.name} has no {file_name}.')
    return path

  def Json(self, file_name: str) -> dict[str, Any]:
    """The object in a JSON file; empty if there is no such file."""
    path = self.Find(file_name)
    try:
      content = json.loads(path.read_bytes()) if path else {}
    except (ValueError, RecursionError) as error:
      raise errors.BadValueError(f'{path} is not valid JSON: {error}.') from None
    if not isinstance(content, dict):
      raise errors.BadValueError(f'{path} does not hold a JSON object.')
    return content
