"""Tables, splits, metrics, models and the registry: what every other package builds on."""
