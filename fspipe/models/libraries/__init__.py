"""One adapter for each library of estimators."""
