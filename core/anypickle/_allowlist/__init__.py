"""`allow=`: loading data that may reach only the globals that the caller lists."""
