# Copy this file to .github/workflows/, and propose-updates to .github/.
# Replace OWNER/facevalue and COMMIT with your copy of this project.
name: Propose updates to the lock
on:
  schedule:
    - cron: "17 6 * * 1-5"
  workflow_dispatch:
permissions: {}
env:
  FACEVALUE_SOURCE: git+https://github.com/OWNER/facevalue@COMMIT

jobs:
  # This job runs the servers' code, so it has no token that can write.
  list:
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - run: pipx install "$FACEVALUE_SOURCE"
      # Exit code 1 means that a server has an error, which the next job reports.
      - run: facevalue scan .mcp.json --yes --save "$RUNNER_TEMP/listed.json" || [[ $? == 1 ]]
      - uses: actions/upload-artifact@v4
        with:
          name: listed
          path: ${{ runner.temp }}/listed.json

  propose:
    needs: list
    runs-on: ubuntu-latest
    permissions:
      contents: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
      - run: pipx install "$FACEVALUE_SOURCE"
      - uses: actions/download-artifact@v5
        with:
          name: listed
          path: ${{ runner.temp }}/listed
      - run: .github/propose-updates "$RUNNER_TEMP/listed/listed.json"
        env:
          GH_TOKEN: ${{ github.token }}
          GIT_AUTHOR_NAME: github-actions[bot]
          GIT_AUTHOR_EMAIL: github-actions[bot]@users.noreply.github.com
          GIT_COMMITTER_NAME: github-actions[bot]
          GIT_COMMITTER_EMAIL: github-actions[bot]@users.noreply.github.com
