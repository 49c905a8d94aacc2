"""Code without bytecode: definitions as text, and what each Python generates for itself."""
