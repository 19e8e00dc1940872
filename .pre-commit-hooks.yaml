- id: onelane
  name: onelane check
  description: Find concurrency faults in GitHub Actions workflows.
  entry: onelane check
  language: python
  files: ^\.github/(workflows/[^/]+\.ya?ml|onelane\.toml)$
  require_serial: true
