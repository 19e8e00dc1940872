on:
  workflow_call:
    inputs:
      version: {type: string, required: true}
    outputs:
      url: {value: '${{ jobs.deploy.outputs.url }}'}
  workflow_dispatch:
    inputs:
      dry: {type: boolean, default: false}
      target: {type: choice, options: [staging, production]}
  workflow_run: {workflows: [CI], types: [completed], branches: [main]}
jobs:
  deploy:
    environment: {name: "${{ inputs.target || 'production' }}"}
    concurrency: {group: deploy, queue: max}
    steps:
      - run: |
          ./deploy.sh
