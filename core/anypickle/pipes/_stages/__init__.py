"""The built-in stages, which `Pipe`'s methods make."""
