description: Every commit is tested at once. The deploys take turns, and the middle one is replaced.
workflows: [deploy-job-only.yml]
durations: {test: 10m, deploy: 5m}
events:
  - {id: first, at: 0m, on: push, ref: main}
  - {id: middle, at: 1m, on: push, ref: main}
  - {id: newest, at: 2m, on: push, ref: main}
expect:
  first/deploy-job-only.yml: success
  middle/deploy-job-only.yml/test: {conclusion: success, started: 1m}
  middle/deploy-job-only.yml/deploy: cancelled
  newest/deploy-job-only.yml/deploy: {conclusion: success, started: 15m}
