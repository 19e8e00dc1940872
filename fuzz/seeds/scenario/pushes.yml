description: Pushes
durations: {test: 10m, ship/deploy: 5m}
vars: {EXTRA: 1.10}
events:
  - {id: a, at: 0s, on: push, ref: main, durations: {"test (mac, 2.5)": 1h}, outputs: {test: {version: 2}}}
  - {id: b, at: 1m, on: push, tag: v1.2.0, fail: [test], paths: [src/a.py], commit: a}
  - {at: 5m, cancel: a/ci.yml}
  - {id: r, at: 20m, rerun: a/ci.yml}
  - {at: 2h, approve: r/ci.yml/ship, actor: ops}
expect:
  a/ci.yml: cancelled
  r/ci.yml/ship/deploy: {conclusion: success, started: 13m, ended: never}
never-overlap: [[release.yml/deploy, ci.yml]]
