description: The first run hangs, its time-out frees the group, and the second runs.
workflows: [time-out.yml]
vars: {LIMIT_MINUTES: 10}
durations: {measure: 2m}
events:
  - {id: hung, at: 0m, on: push, ref: main, durations: {measure: 6h}}
  - {id: next, at: 1m, on: push, ref: main}
expect:
  hung/time-out.yml: cancelled
  next/time-out.yml/measure: {conclusion: success, started: 10m}
