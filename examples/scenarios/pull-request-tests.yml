description: A second push cancels the first, and leaves another pull request and main alone.
workflows: [pull-request-tests.yml]
durations: {test: 10m}
events:
  - {id: first, at: 0m, on: pull_request, number: 1, head: fix}
  - {id: other, at: 1m, on: pull_request, number: 2, head: feature}
  - {id: second, at: 2m, on: pull_request, number: 1, head: fix}
  - {id: merge, at: 3m, on: push, ref: main}
  - {id: next-merge, at: 4m, on: push, ref: main}
expect:
  first/pull-request-tests.yml: cancelled
  other/pull-request-tests.yml: success
  second/pull-request-tests.yml/test: {conclusion: success, started: 2m}
  merge/pull-request-tests.yml: success
  next-merge/pull-request-tests.yml/test: {conclusion: success, started: 4m}
