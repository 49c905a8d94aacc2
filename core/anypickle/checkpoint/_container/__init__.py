"""The checkpoint format: its layout, its blocks and their compression."""
