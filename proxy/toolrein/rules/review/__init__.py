"""Extra warnings for `toolrein check`, on rules that load. They report only what surely has no effect."""
