"""Where a pretrained model's files are: a folder, or a name on the Hugging Face hub."""

import functools
import json
import logging
import os
import pathlib
import re
import types
from typing import Any, TypeAlias

from zoo.core import errors
from zoo.core.system import json_value

Json: TypeAlias = json_value.Json
ADAPTER_CONFIG = 'adapter_config.json'
_HUB_NAME = re.compile(r'\w[\w.-]*(/\w[\w.-]*)?(@\w[\w./-]*)?')
_WEIGHTS = ('model.safetensors', 'model.safetensors.index.json')
# A tokenizer's settings are not mixed with those of another.
_WITH_TOKENIZER = ('chat_template.jinja', 'special_tokens_map.json')
_log = logging.getLogger(__name__)


class Source:
  """The files of a pretrained model. From the hub, only those that are asked for are downloaded.

  A hub name may end in `@` and a branch, a tag or a commit. An adapter in PEFT's format has its own
  files, and those of its `base` that it lacks.
  """

  def __init__(self, name: str | os.PathLike[str]) -> None:
    """Takes a folder, a checkpoint's prefix or a hub name. It downloads nothing yet.

    Raises:
      errors.NotFoundError: There is no such path, and it cannot be a hub name.
    """
    self.name = os.fspath(name)
    path = pathlib.Path(self.name).expanduser()
    self._repo, _, revision = self.name.partition('@')
    self._revision, self._commit = revision or None, ''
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
    """Whether this is the logdir of a run."""
    return self.path is not None and (self.path / 'control/params.json').exists()

  @functools.cached_property
  def base(self) -> 'Source | None':
    """The model that this is an adapter of; None if it is not an adapter."""
    if not self._IsAdapter():
      return None
    config = self.Json(ADAPTER_CONFIG)
    name, revision = config.get('base_model_name_or_path') or '', config.get('revision')
    try:
      base = Source(f'{name}@{revision}' if revision and not os.path.exists(name) else str(name))
      if base._IsAdapter() or not base._FindOwn('config.json'):
        raise errors.NotFoundError(f"{name} is not a whole model in Hugging Face's format.")
    except errors.NotFoundError as error:
      raise errors.NotFoundError(
        f'{self.name} is an adapter, whose base model cannot be found. {error}\nSet '
        f'base_model_name_or_path in its {ADAPTER_CONFIG}.'
      ) from None
    return base

  def Find(self, file_name: str) -> pathlib.Path | None:
    """Returns the local path of a file, downloading it if need be; None if the model lacks it.

    Raises:
      errors.NotFoundError: The hub cannot be reached, or it refuses the model's name.
    """
    if (own := self._FindOwn(file_name)) or self.base is None:
      return own
    if file_name in _WITH_TOKENIZER and self._FindOwn('tokenizer_config.json'):
      return None
    return self.base.Find(file_name)

  def _IsAdapter(self) -> bool:
    if (self.path is None and self._HasCachedWeights()) or not self._FindOwn(ADAPTER_CONFIG):
      return False
    if any(map(self._FindOwn, _WEIGHTS)):
      _WarnOfUnusedAdapter(self.name)
      return False
    return True

  def _FindOwn(self, file_name: str) -> pathlib.Path | None:
    if self.path is not None:
      return self.path / file_name if (self.path / file_name).exists() else None
    hub = _Hub()
    # Once the hub has named the commit, the cache can answer for its other files.
    if self._commit and (
      known := hub.try_to_load_from_cache(self._repo, file_name, revision=self._commit)
    ):
      return pathlib.Path(known) if isinstance(known, str) else None
    try:
      path = pathlib.Path(hub.hf_hub_download(self._repo, file_name, revision=self._revision))
    except Exception as error:  # Those of its HTTP client, which varies, have no nearer base.
      if self._IsAbsent(file_name, error):
        return None
      cause = str(error).strip().partition('\n')[0][:200]
      raise errors.NotFoundError(
        f'{self.name} is not a folder, and its {file_name} cannot be fetched from the hub: '
        f'{cause}\n{self._Mend(error)}'
      ) from None
    self._commit = path.parents[file_name.count('/')].name
    return path

  def LacksTensor(self, name: str) -> bool:
    """Returns whether the hub says that weights which are not yet downloaded lack this tensor."""
    if self.path is not None or self._HasCachedWeights():
      return False
    try:
      listing = _Hub().get_safetensors_metadata(self._repo, revision=self._revision)
    except Exception:  # As in `Find`, which will name the cause.
      return False
    return name not in listing.weight_map

  def Require(self, file_name: str) -> pathlib.Path:
    """Returns the local path of a file as `Find` does, or raises `errors.NotFoundError`."""
    path = self.Find(file_name)
    if path is None:
      raise errors.NotFoundError(f'{self.name} has no {file_name}.')
    return path

  def Json(self, file_name: str) -> dict[str, Any]:
    """Returns the object in a JSON file, or an empty dict if there is no such file.

    Raises:
      errors.BadValueError: The file does not hold a JSON object.
    """
    path = self.Find(file_name)
    try:
      content = json.loads(path.read_bytes()) if path else {}
    except (ValueError, RecursionError) as error:
      raise errors.BadValueError(f'{path} is not valid JSON: {error}.') from None
    if not isinstance(content, dict):
      raise errors.BadValueError(f'{path} does not hold a JSON object.')
    return content

  def _IsAbsent(self, file_name: str, error: Exception) -> bool:
    """Whether a download failed because the model has no such file."""
    hub = _Hub()
    if isinstance(error, hub.errors.RemoteEntryNotFoundError):
      return True
    if self._Cached(file_name) is not None:  # It is known not to exist.
      return True
    if not isinstance(error, hub.errors.LocalEntryNotFoundError):
      return False
    if (status := _Status(error)) is not None:
      return status == 404  # A mirror's answer, which lacks the hub's own error code.
    try:
      listed = hub.get_cached_repo_tree(self._repo, revision=self._revision)
      return file_name not in {each.path for each in listed}
    except Exception:  # There is no listing, or this version of the library keeps none.
      if self._HasCachedWeights():
        _WarnOfOffline(self.name)
      return self._HasCachedWeights()

  def _Cached(self, file_name: str) -> str | None:
    """Its path, None if nothing is known of it, or else the library's mark for no such file."""
    try:
      return _Hub().try_to_load_from_cache(self._repo, file_name, revision=self._revision)
    except ValueError:  # The name is not one that the hub allows.
      return None

  def _HasCachedWeights(self) -> bool:
    return any(isinstance(self._Cached(name), str) for name in _WEIGHTS)

  def _Mend(self, error: Exception) -> str:
    kinds, login = _Hub().errors, 'log in with `hf auth login` or set HF_TOKEN'
    if isinstance(error, kinds.GatedRepoError):
      return f'The model is gated: accept its terms on its page of the hub, then {login}.'
    if isinstance(error, kinds.RevisionNotFoundError):
      return f'It has no branch, tag or commit {self._revision}.'
    if isinstance(error, kinds.RepositoryNotFoundError) or _Status(error) in (401, 403):
      return f'Check the name. If the model is private or gated, {login}.'
    if isinstance(error, kinds.LocalEntryNotFoundError | ValueError):
      return 'Check the name and the network, or give a folder that holds the model.'
    return 'The download did not finish. Check the network and the disk, and try again.'


def _Hub() -> types.ModuleType:
  errors.ImportExtra('huggingface_hub.errors', 'pretrained')
  return errors.ImportExtra('huggingface_hub', 'pretrained')


def _Status(error: Exception) -> int | None:
  """The HTTP status behind an error; None if no server answered."""
  response = getattr(error, 'response', getattr(error.__cause__, 'response', None))
  return getattr(response, 'status_code', None)


@functools.cache
def _WarnOfUnusedAdapter(name: str) -> None:
  _log.warning('%s has whole weights, so the adapter beside them is not added.', name)


@functools.cache
def _WarnOfOffline(name: str) -> None:
  _log.warning('The hub is out of reach, so the cached files of %s are taken as all it has.', name)
