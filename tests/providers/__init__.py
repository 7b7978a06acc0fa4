"""Stand-ins for hosted providers on loopback, and the test of conformance to them."""
