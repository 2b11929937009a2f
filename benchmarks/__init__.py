"""What toolrein costs, beside a bare relay and two other gateways. docs/operate/performance.md has the method."""
