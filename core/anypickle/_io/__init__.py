"""Writing and reading payloads with a backend that has already been chosen."""
