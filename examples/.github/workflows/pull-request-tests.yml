# A new push to a pull request cancels the tests of the push before it.
# Outside a pull request `head_ref` is empty, so `run_id` gives each run a group of its own: nothing on main is cancelled.
name: Pull request tests

on:
  pull_request:
  push:
    branches: [main]

concurrency:
  group: ${{ github.workflow }}-${{ github.head_ref || github.run_id }}
  cancel-in-progress: true

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - name: Test
        run: |
          echo "testing ${GITHUB_SHA::7}"
          ${WORK:-sleep 3}
