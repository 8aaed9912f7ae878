import dataclasses

import hypothesis
import pytest
import tensorflow as tf
from hypothesis import strategies as st

from zoo.core.nested_map import NestedMap

_KEYS = st.sampled_from(['a', 'b', 'b2', 'b10', '_c', 'Z'])
_NODES = st.recursive(
  st.integers() | st.none() | st.tuples(st.integers()),
  lambda inner: (
    st.lists(inner, min_size=1, max_size=12)
    | st.dictionaries(_KEYS, inner, min_size=1).map(NestedMap)
  ),
  max_leaves=20,
)
_MAPS = st.dictionaries(_KEYS, _NODES).map(NestedMap)


@hypothesis.given(_MAPS)
def test_pack_inverts_flatten(m):
  numbers = list(range(len(m.Flatten())))
  assert m.Pack(m.Flatten()) == m
  assert m.Pack(numbers).Flatten() == tf.nest.flatten(m.Pack(numbers)) == numbers


@hypothesis.given(_MAPS)
def test_paths_find_and_rebuild_every_leaf(m):
  rebuilt = NestedMap()
  for path, leaf in m.FlattenItems():
    assert m.Has(path) and m.GetItem(path) == leaf
    rebuilt.Set(path, leaf)
  assert rebuilt == m == m.GetSlice(m.Keys()[::-1])


@hypothesis.given(_MAPS)
def test_filter_keeps_the_accepted_leaves_in_order(m):
  assert m.Filter(lambda x: x is not None).Flatten() == [x for x in m.Flatten() if x is not None]


def test_absent_names_list_the_others():
  m = NestedMap(a=1)
  with pytest.raises(AttributeError, match=r"available attributes: \['a'\]"):
    _ = m.b
  assert m.Get('b.c[0]', 5) == 5


def test_conversions():
  inner = dataclasses.make_dataclass('Inner', ['x'])
  assert NestedMap.FromNestedDataclass(inner([inner(1)])).x[0].x == 1
  assert type(NestedMap.FromNestedDict({'a': [{'b': 1}]}).ToNestedDict()['a'][0]) is dict
