"""Lingvo's `optimizer`: a face for the optimizers of `optim/`."""

from zoo.core.optim.adafactor import Adafactor, XLAShardingAdafactor
from zoo.core.optim.base import Base
from zoo.core.optim.elementwise import SGD, Adagrad, Adam, Momentum, RMSProp
from zoo.core.optim.muon import Muon

__all__ = [
  'SGD',
  'Adafactor',
  'Adagrad',
  'Adam',
  'Base',
  'Momentum',
  'Muon',
  'RMSProp',
  'XLAShardingAdafactor',
]
