# For a JDK's repository: builds it and tests it on a shared farm, mainline each night and a branch when it
# is pushed. The job fails on a new failure, and on a known one that is worse than in the last nightly.
# Start it once by hand on mainline, so that there is a nightly to compare with.
# The runner needs jtfarm, jtreg and what the JDK's build needs. The variable JTFARM_COORDINATOR is the
# farm's address, and the secret is an operator's join string.
name: Stress test
on:
  push:
  schedule:
    - cron: "0 1 * * *"
  workflow_dispatch:
permissions:
  contents: read

jobs:
  stress:
    runs-on: self-hosted
    env:
      JTFARM_COORDINATOR: ${{ vars.JTFARM_COORDINATOR }}
    steps:
      - uses: actions/checkout@v4
      - name: Build
        run: |
          bash configure --with-debug-level=fastdebug --with-conf-name=fastdebug
          make images test-image
      - name: Sign in
        env:
          JOIN: ${{ secrets.JTFARM_OPERATOR_JOIN }}
        run: |
          : "${JTFARM_COORDINATOR:?set this variable of the repository, or the campaign would run here}"
          echo "JTFARM_DATA_DIR=$RUNNER_TEMP/jtfarm" >>"$GITHUB_ENV"
          jtfarm --data-dir "$RUNNER_TEMP/jtfarm" login <<<"$JOIN"
      - name: Run the campaign
        env:
          # A schedule always runs on the default branch.
          IS_NIGHTLY: ${{ github.event_name == 'schedule' || github.event_name == 'workflow_dispatch' && github.ref_name == github.event.repository.default_branch }}
        run: |
          if [[ $IS_NIGHTLY == true ]]; then name=nightly; else name=branch/$GITHUB_REF_NAME; fi
          # `nightly` is this token's own. Another user's would be USER/nightly.
          campaign=$(jtfarm run --detach --name "$name" --baseline nightly --fail-on new -n 20 --duration 2h \
            --build fastdebug=build/fastdebug --preset make-test test/hotspot/jtreg:tier1)
          echo "CAMPAIGN=$campaign" >>"$GITHUB_ENV"
          jtfarm watch "$campaign"
      - name: Stop it
        if: cancelled() && env.CAMPAIGN
        run: jtfarm cancel "$CAMPAIGN"
      - name: Summarize it
        if: always() && env.CAMPAIGN
        run: jtfarm report "$CAMPAIGN" --format markdown >>"$GITHUB_STEP_SUMMARY"
