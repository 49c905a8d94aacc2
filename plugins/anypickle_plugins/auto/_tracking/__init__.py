"""What a process remembers from one payload to the next: its classes and its sentinels."""
