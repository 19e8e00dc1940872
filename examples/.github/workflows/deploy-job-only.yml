# Tests run side by side, and only the deploys take turns.
#
# It also teaches the rule `out-of-order`: deploys join the group as their tests end, so a slow older commit can deploy
# after a newer one. `onelane workflow --generation git` refuses that older deploy as stale.
name: Deploy job only

on:
  push:
    branches: [main]

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - name: Test
        run: |
          echo "testing ${GITHUB_SHA::7}"
          ${WORK:-sleep 2}

  deploy:
    needs: test
    runs-on: ubuntu-latest
    timeout-minutes: 30
    environment: staging
    concurrency: staging  # onelane: ignore[out-of-order]
    steps:
      - name: Deploy
        run: |
          echo "deploying ${GITHUB_SHA::7}"
          ${WORK:-sleep 3}
