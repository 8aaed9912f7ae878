"""Lingvo's `hyperparams`: the tree of declared values that configures everything else."""

from zoo.core.config.params import (
  Configurable,
  CopyFieldsSubsetTo,
  CopyFieldsTo,
  InstantiableParams,
  Params,
)

__all__ = ['Configurable', 'CopyFieldsSubsetTo', 'CopyFieldsTo', 'InstantiableParams', 'Params']
