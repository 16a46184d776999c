"""What shows where the errors are: previews, charts and error clouds."""
