"""The methods of the jobs family. native/jobs.cpp makes the same inputs."""
