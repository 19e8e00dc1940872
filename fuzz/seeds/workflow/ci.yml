name: CI
on:
  push: {branches: [main, 'releases/**', '!releases/[0-9]+-alpha'], tags: ['v*'], paths-ignore: ['docs/**']}
  pull_request: {types: [opened, synchronize, closed, labeled]}
  merge_group:
  schedule: [{cron: '0 3 * * *'}]
concurrency:
  group: ci-${{ github.head_ref || github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}
jobs:
  test:
    strategy:
      max-parallel: 2
      matrix:
        os: &systems [linux, mac]
        size: [1, !!float 2.5]
        exclude: [{os: mac, size: 1}]
        include: [{os: linux, extra: '${{ vars.EXTRA }}'}]
    timeout-minutes: 30
    outputs: {version: '${{ steps.read.outputs.version }}'}
    steps:
      - {id: read, run: 'make test ${{ matrix.os }}'}
  ship:
    needs: test
    if: github.ref == 'refs/heads/main'
    strategy: {matrix: {os: *systems}}
    uses: ./.github/workflows/release.yml
    with: {version: '${{ needs.test.outputs.version }}'}
  report:
    needs: [test, ship]
    if: ${{ always() }}
    continue-on-error: true
    steps:
      - parallel: [{uses: acme/report@v1}]
