"""What knows no model family. Each file here is a module of Lingvo's; each folder is our own."""

import sys

from zoo.core.system import moved

sys.meta_path.append(moved.Finder())
