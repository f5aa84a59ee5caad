# Copy to .github/workflows/. AGENTRUN_IMAGE names where you pushed the image.
name: review
on: pull_request
permissions:
  contents: read
jobs:
  review:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 2
          persist-credentials: false
      - env:
          IMAGE: ${{ vars.AGENTRUN_IMAGE }}
          CODEX_API_KEY: ${{ secrets.CODEX_API_KEY }}
        run: |
          docker run --rm --read-only --cap-drop ALL --user "$(id -u):$(id -g)" \
            --tmpfs /home/node:exec,mode=1777 --tmpfs /tmp:exec \
            --volume "$PWD:/workspace:ro" --env CODEX_API_KEY "$IMAGE" \
            --sandbox --max-wait 10m --timeout 30m \
            codex exec "Review the changes in: git diff HEAD^" >> "$GITHUB_STEP_SUMMARY"
