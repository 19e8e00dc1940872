"""The executor for jobs that use actions or containers: onelane decides when, and nektos/act executes."""
