description: Three migrations arrive close together, and all of them run, in order.
workflows: [queued-migrations.yml]
durations: {migrate: 5m}
events:
  - {id: first, at: 0m, on: workflow_dispatch, workflow: queued-migrations.yml, inputs: {migration: add-column}}
  - {id: second, at: 1m, on: workflow_dispatch, workflow: queued-migrations.yml, inputs: {migration: fill-column}}
  - {id: third, at: 2m, on: workflow_dispatch, workflow: queued-migrations.yml, inputs: {migration: add-index}}
expect:
  first/queued-migrations.yml: success
  second/queued-migrations.yml/migrate: {conclusion: success, started: 5m}
  third/queued-migrations.yml/migrate: {conclusion: success, started: 10m}
