"""The caller's say in how objects are written: state hooks and reducers."""
