"""The wording of safetensors' errors, which all have one class."""

SAYS_DAMAGED = "incomplete metadata|Error while deserializing header"
