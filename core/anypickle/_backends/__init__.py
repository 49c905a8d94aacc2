"""What a backend is, the payload that it writes, and how plugins are found."""
