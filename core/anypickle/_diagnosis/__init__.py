"""Finding the path to what cannot be serialized, and to what makes a payload big."""
