# One deploy at a time. A running deploy always finishes, and of those that arrive meanwhile only the newest runs:
# it ships their commits too.
name: Serial deploys

on:
  push:
    branches: [main]

concurrency: production

jobs:
  deploy:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
      - name: Deploy
        run: |
          echo "deploying '$(git log -1 --format=%s)'"
          ${WORK:-sleep 3}
          echo "deployed"
