# A job that hangs would hold its group for six hours. `timeout-minutes` stops it, and the next in the queue starts.
# The time counts from the job's start, not while it waits. To see it happen, add `--var LIMIT_MINUTES=0.02`.
name: Time-out

on:
  push:
    branches: [main]

concurrency:
  group: test-rig
  queue: max

jobs:
  measure:
    runs-on: ubuntu-latest
    timeout-minutes: ${{ fromJSON(vars.LIMIT_MINUTES || '10') }}
    steps:
      - name: Measure
        run: |
          echo "measuring ${GITHUB_SHA::7} on the only test rig"
          ${WORK:-sleep 3}
