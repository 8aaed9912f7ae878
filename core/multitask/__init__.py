"""Multi-task models: a task that holds several tasks, and an input over their inputs."""
