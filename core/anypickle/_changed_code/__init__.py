"""Loading into a process that has its own version of the classes and functions in the data."""
