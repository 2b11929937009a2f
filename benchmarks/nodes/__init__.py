"""Two nodes on one PostgreSQL database: `make bench-nodes`."""
