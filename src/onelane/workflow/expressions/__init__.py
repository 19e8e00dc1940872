"""The `${{ }}` language: its values, its syntax, and the one evaluator."""
