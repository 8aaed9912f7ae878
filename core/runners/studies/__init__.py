"""Work on several runs at once: sweeps and comparisons."""
