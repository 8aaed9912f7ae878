"""The machinery behind `hyperparams`: the tree, its text and JSON forms, and overrides."""
