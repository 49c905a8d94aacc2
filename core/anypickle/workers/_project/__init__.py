"""Giving workers the caller's version of the caller's own modules.

`sources` reads a module's text, `reach` finds what a call uses, `caller` makes an update of that,
and `worker` applies the update.
"""
