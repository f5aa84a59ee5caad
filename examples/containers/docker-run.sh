#!/bin/sh
# One unattended task on the current directory, as your own user:
#   ANTHROPIC_API_KEY=... docker-run.sh "fix the failing test"
exec docker run --rm --read-only --cap-drop ALL --security-opt no-new-privileges \
	--user "$(id -u):$(id -g)" --tmpfs /home/node:exec,mode=1777 --tmpfs /tmp:exec \
	--volume "$PWD:/workspace" --env ANTHROPIC_API_KEY \
	agentrun --sandbox --allow-write /tmp --allow-write /dev/shm \
	--net=allowlist --allow-host api.github.com --max-memory 4GiB --timeout 30m \
	claude -p --dangerously-skip-permissions -- "${1:?give the task as the argument}"
