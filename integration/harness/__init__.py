"""What the tests and benchmarks share: the command, its real consumers, and inputs."""
