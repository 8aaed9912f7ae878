"""Optimizers: SGD, Adam, Adafactor, Muon and others."""

from zoo.core.nn.optimizers.adafactor import Adafactor, XLAShardingAdafactor
from zoo.core.nn.optimizers.base import Base
from zoo.core.nn.optimizers.elementwise import SGD, Adagrad, Adam, Momentum, RMSProp
from zoo.core.nn.optimizers.muon import Muon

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
