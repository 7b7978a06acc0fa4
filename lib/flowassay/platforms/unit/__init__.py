"""Unit tests of a team's own workflow: `flowassay test`, on whichever engine its platform has."""
