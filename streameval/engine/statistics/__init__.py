"""Sums and order statistics of more values than fit in memory."""
