package sandbox

import (
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/sandbox/landlock"
	"github.com/agentrun/agentrun/internal/sandbox/mounts"
	"github.com/agentrun/agentrun/internal/seccomp"
)

func TestWhatAProgramOfTheAgentsMayChangeInItsFolder(t *testing.T) {
	const own, plugins = "/home/me/.claude", "/home/me/.claude/plugins"
	p := Policy{Namespace: mounts.User, Agents: []agent.Folder{{Dir: own, Fetched: []string{"plugins"}}}}
	p.Rules = []landlock.Rule{{Access: landlock.Write, Path: "/shop"}, {Access: landlock.Create, Path: own}}
	p.Tools.Closed = []string{own}
	p.Tools.Within = []landlock.Rule{{Access: landlock.Read, Path: plugins}, {Access: landlock.Write, Path: plugins + "/data"}}
	changedBy := func(dir string, argv ...string) []string {
		return p.changedBy(start{ExecCall: seccomp.ExecCall{Argv: argv}, dir: dir, name: argv[0]})
	}
	for _, c := range []struct{ dir, args, want string }{
		{"/shop", "-c a=b clone --depth 1 url " + plugins + "/cache/new", plugins},
		{plugins + "/marketplaces/m", "pull", plugins},
		{"/shop", "-C " + plugins + "/cache/p fetch", plugins},
		{"/shop", "worktree add " + plugins + "/cache/new", ""},
		{"/shop", "clone url " + plugins + "/../new", ""},
		{plugins, "-C /shop status", ""},
		{plugins + "/data/p", "status", ""},
	} {
		if got := strings.Join(changedBy(c.dir, strings.Fields("git "+c.args)...), " "); got != c.want {
			t.Errorf("git %s, in %s, may change %q", c.args, c.dir, got)
		}
	}
	for name, isOpened := range map[string]bool{"CLAUDE.md": true, "settings.json": false, "plugins/cache/p/SKILL.md": false} {
		if got := changedBy("/shop", "vi", own+"/"+name); (got != nil) != isOpened {
			t.Errorf("an editor of %s may change %q", name, got)
		}
	}
}
