"""Find concurrency faults in a repository's workflows."""
