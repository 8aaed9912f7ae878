"""Today's public surface is on record, so that each addition to it shows in review."""

import pathlib

from tests import surface
from zoo.core import test_utils


def test_the_public_surface_is_the_recorded_one():
  text = ''.join(f'{line}\n' for line in surface.Lines())
  test_utils.CompareToGoldenText(pathlib.Path(__file__).with_name('surface.txt'), text)
