"""One evaluation's budget, threads and clock."""
