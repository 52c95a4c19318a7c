"""A turn's steps at their two ends, with no I/O. The relay between them has only sealed boxes.

`format` is what a runner seals, `reader` opens it again, and `transcript` folds it for showing.
"""
