"""One module for each DVC stage. Run them as `python -m stages.NAME`, so that an experiment uses its own snapshot."""
