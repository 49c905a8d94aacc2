"""All that anypickle finds through an entry point: four backends and the pytest plugin."""
