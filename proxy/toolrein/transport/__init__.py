"""HTTP on both sides of a door: the client's connection, the upstreams', and what differs between providers."""
