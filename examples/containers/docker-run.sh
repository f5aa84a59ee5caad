#!/bin/sh
# One unattended task on the current directory, as your own user:
#   ANTHROPIC_API_KEY=... docker-run.sh "fix the failing test"
# For a subscription, set CLAUDE_CODE_OAUTH_TOKEN instead. The run waits out usage limits, and exits 0
# only if the checks in the project's .agentrun.toml pass. Those run in the sandbox, as the agent does.
# After --, another of agentrun's commands:
#   docker-run.sh -- report
#   docker-run.sh -- undo --yes
if [ "${1:?give the task as the argument}" = -- ]; then
	shift
else
	set -- --sandbox --allow-host api.github.com --max-memory 4GiB \
		--max-wait 6h --require-checks=2 --allow-project-ci --timeout 10h \
		claude -p --dangerously-skip-permissions -- "$1"
fi
# The volume keeps snapshots, held-back changes and conversations. They go by
# the project's path, so the project has the same path inside as outside.
exec docker run --rm --read-only --cap-drop ALL --security-opt no-new-privileges \
	--user "$(id -u):$(id -g)" --volume "agentrun-$(id -u):/home/node" --tmpfs /tmp:exec \
	--volume "$PWD:$PWD" --workdir "$PWD" --env ANTHROPIC_API_KEY --env CLAUDE_CODE_OAUTH_TOKEN agentrun "$@"
