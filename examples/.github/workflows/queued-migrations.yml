# Each run applies a different migration, so none may be dropped. With `queue: max`, up to 100 wait, and start in order.
name: Queued migrations

on:
  workflow_dispatch:
    inputs:
      migration:
        description: The migration to apply
        required: true

concurrency:
  group: database
  queue: max

jobs:
  migrate:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - name: Migrate
        env:
          MIGRATION: ${{ inputs.migration }}
        run: |
          echo "applying $MIGRATION"
          ${WORK:-sleep 3}
