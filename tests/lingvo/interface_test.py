"""Each param and hook of a class that Lingvo has too is here, or is known to be absent."""

import json
import pathlib
import pkgutil

import pytest

from zoo.core import errors
from zoo.core.errors import lingvo_hooks

_RECORDED = json.loads(pathlib.Path(__file__).with_name('interface.json').read_text())
# Templates and groups of features that are left out. Reading one is an error.
_ABSENT_GROUPS = {
  'ml_perf',
  'moe_layer_tpl',
  'remote',
  'res_proj_tpl',
  'target_sequence_sampler',
  'zero_state_init_params',
}
# Names that a layer calls to quantize, or calls on a child. They are not there to be overridden.
_NO_HOOKS = (
  'zero_state',
  'Q',
  'Track',
  'ToAqt',
  'FromAqt',
  'GetQ',
  '_GetQD',
  '_AddQ',
  '_Validate',
  'AddFunction',
)


def _IsRefused(cls, method):
  try:
    lingvo_hooks.RefuseUncalled(type('Mine', (cls,), {method: None, '__module__': __name__}))
  except errors.NotSupportedError:
    return True
  return False


@pytest.mark.parametrize('name', _RECORDED)
def test_nothing_is_passed_over_in_silence(name):
  cls, theirs = pkgutil.resolve_name(f'zoo.core.{name}'), _RECORDED[name]
  p = cls.Params()
  assert {x for x in theirs['params'].split() if not hasattr(p, x)} <= _ABSENT_GROUPS
  hooks = [x for x in theirs['hooks'].split() if not x.startswith(_NO_HOOKS)]
  assert [x for x in hooks if not hasattr(cls, x) and not _IsRefused(cls, x)] == []
