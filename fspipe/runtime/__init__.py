"""What any run needs: errors, registries, parameters, progress and parallel work."""
