"""The bundled agent suite: model-written templates, filled with seeded fake data."""
