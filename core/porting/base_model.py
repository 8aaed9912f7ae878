"""Further names of Lingvo's `base_model`."""

from zoo.core.multitask_model import MultiTaskModel

__all__ = ['MultiTaskModel']
