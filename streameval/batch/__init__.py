"""Methods × scenes from one config: jobs, executors and submissions."""
