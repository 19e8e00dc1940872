workflows: [ci.yml, release.yml]
events:
  - {id: c, on: pull_request, action: labeled, label: go, number: 42, head: fix, base: main, fork: true}
  - {id: d, at: 3m, on: workflow_dispatch, workflow: release.yml, inputs: {target: production, dry: true}}
  - {id: e, at: 4m, on: pull_request, number: 42, merged: true, payload: {pull_request: {head: {ref: x}}}}
  - {id: f, at: 4m, on: schedule, dispatches: {report: {workflow: release.yml, wait: true}}}
  - {id: g, at: 4m, on: merge_group}
  - {at: 5m, reject: d/release.yml}
  - {at: 6m, force-cancel: e/ci.yml}
