"""The reference platform, and any platform that a team describes in a catalogue of its own."""
