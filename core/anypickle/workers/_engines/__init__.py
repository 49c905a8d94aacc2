"""The ways to run work: executors, `task` and torch's `DataLoader`."""
