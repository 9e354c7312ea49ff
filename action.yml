name: facevalue
description: Check MCP server metadata for concealed text, and against what a lock approves.

inputs:
  targets:
    description: >-
      Saved listings, hosts' configs, folders of these, or URLs, one on each line.
      With none, the configs found in the workspace and on the runner.
    default: ""
  lock:
    description: A lock to hold each server to.
    default: ""
  run-commands:
    description: >-
      "true" runs the commands, and contacts the URLs, that configs name.
      Whoever can edit those configs can then run code in this job.
    default: "false"
  sarif-file:
    description: Where to write the SARIF report. It is written also when the scan fails the job.
    default: facevalue.sarif
  python:
    description: The Python to install facevalue with, 3.11 or later.
    default: python3

outputs:
  exit-code:
    description: The exit code of `facevalue scan`.
    value: ${{ steps.scan.outputs.exit-code }}

runs:
  using: composite
  steps:
    - id: install
      shell: bash
      env:
        PYTHON: ${{ inputs.python }}
      run: |
        venv=$(mktemp -d "$RUNNER_TEMP/facevalue.XXXXXX")
        # Without -I, a venv.py or a pip/ in the workspace would be run.
        "$PYTHON" -I -m venv "$venv"
        "$venv/bin/python" -I -m pip install --quiet --disable-pip-version-check "$GITHUB_ACTION_PATH"
        echo "command=$venv/bin/facevalue" >>"$GITHUB_OUTPUT"

    - id: scan
      shell: bash
      env:
        FACEVALUE: ${{ steps.install.outputs.command }}
        TARGET_LINES: ${{ inputs.targets }}
        LOCK: ${{ inputs.lock }}
        RUN_COMMANDS: ${{ inputs.run-commands }}
        SARIF_FILE: ${{ inputs.sarif-file }}
      run: |
        options=()
        case $RUN_COMMANDS in
          true) options+=(--yes) ;;
          false) ;;
          *) echo '::error::run-commands must be "true" or "false".'; exit 2 ;;
        esac
        if [[ -n $LOCK ]]; then options+=("--lock=$LOCK"); fi

        targets=()
        while read -r target; do
          case $target in
            "") ;;
            -*) targets+=("./$target") ;; # A file's name must not become an option.
            *) targets+=("$target") ;;
          esac
        done <<<"$TARGET_LINES"

        # The report quotes servers, and the runner obeys commands that it finds in the log.
        token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
        echo "::stop-commands::$token"
        trap 'echo "::$token::"' EXIT

        scratch=$(mktemp -d "$RUNNER_TEMP/facevalue.XXXXXX")
        status=0
        "$FACEVALUE" scan --format sarif --save "$scratch/listed.json" "${options[@]}" "${targets[@]}" \
          </dev/null >"$scratch/report" || status=$?
        echo "exit-code=$status" >>"$GITHUB_OUTPUT"

        if [[ -s $scratch/report ]]; then
          mkdir -p -- "$(dirname -- "$SARIF_FILE")"
          # Removed first, so that a link in the workspace is replaced and not followed.
          rm -f -- "$SARIF_FILE"
          mv -- "$scratch/report" "$SARIF_FILE"
          # For the log, read what was saved, so that no server that answered is asked twice.
          if [[ -f $scratch/listed.json ]]; then targets=("$scratch/listed.json"); fi
          "$FACEVALUE" scan "${options[@]}" "${targets[@]}" </dev/null || true
        fi
        exit "$status"
