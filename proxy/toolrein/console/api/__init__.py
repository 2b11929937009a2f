"""The admin API, one module for each subject."""
