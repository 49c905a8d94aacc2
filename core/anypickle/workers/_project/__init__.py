"""Giving workers the caller's version of the caller's own modules.

`reach` finds what a call uses, `caller` makes an update of that, and `worker` applies the update.
"""
