"""The test kit behind `test_utils`."""
