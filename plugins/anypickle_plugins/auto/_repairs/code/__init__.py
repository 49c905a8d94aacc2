"""Repairs for definitions: functions, classes, modules and their parts."""
