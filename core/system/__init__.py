"""The machine: files, the cache, settings of the process and progress. No TensorFlow loads."""
