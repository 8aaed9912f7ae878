"""The param by which a stored run goes on reading its data as it first did."""

from zoo.core import hyperparams

PARAM = 'legacy_reading'


def Define(p: hyperparams.Params) -> None:
  p.Define(
    PARAM,
    False,
    'Reads data by the rules of paramzoo 0.1. It is set for runs that began with those.',
  )
