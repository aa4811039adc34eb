"""Selection stages, and the chain that runs them in order."""
