"""The jobs of the trainer, each over one `Run`: a config, a logdir and a data folder."""
