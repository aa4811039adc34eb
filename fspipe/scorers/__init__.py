"""From a subset of features to its score in each fold."""
