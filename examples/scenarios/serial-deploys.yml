description: Of three merges the first finishes, the middle one is replaced, and the newest runs next.
workflows: [serial-deploys.yml]
durations: {deploy: 5m}
events:
  - {id: first, at: 0m, on: push, ref: main}
  - {id: middle, at: 1m, on: push, ref: main}
  - {id: newest, at: 2m, on: push, ref: main}
expect:
  first/serial-deploys.yml: success
  middle/serial-deploys.yml: cancelled
  newest/serial-deploys.yml/deploy: {conclusion: success, started: 5m}
