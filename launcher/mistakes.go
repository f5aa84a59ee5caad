package launcher

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/agent"
	"github.com/agentrun/agentrun/internal/config"
	"github.com/agentrun/agentrun/internal/toolmatch"
)

// checkStrays explains an option of agentrun's that stands after the agent's name,
// which is where an alias puts it. A later agent may have a flag of that name, so
// the launch goes on.
func (l *Launch) checkStrays() {
	name := l.Plan.Agent
	options := append(slices.Clone(config.Keys), config.Key{Name: "role"}, config.Key{Name: "args_file"}, config.Key{Name: "allow_project_ci", Bare: "true"})
	for _, stray := range l.Plan.Detail.Facts.Strays {
		at := slices.IndexFunc(options, func(k config.Key) bool { return "--"+k.Flag() == stray.Flag })
		if at < 0 {
			continue
		}
		typed := []string{stray.Typed}
		if options[at].Bare == "" && stray.Typed == stray.Flag {
			typed = append(typed, cmp.Or(stray.Next, "VALUE"))
		}
		l.report(agent.CheckConfig, agent.Warning, fmt.Sprintf("%s comes after the name %s, so it goes to %[2]s and not to agentrun", stray.Flag, name),
			"agentrun's options go before the name, so with an alias type it in full: "+agent.Retry(name, agent.ShellQuote(typed...)))
	}
}

// checkHookTools warns of the hooks' patterns that no tool of either agent can match.
func (l *Launch) checkHookTools() {
	check := func(who string, patterns []string) {
		for _, pattern := range patterns {
			if doubt, fix := toolmatch.Doubt(pattern); doubt != "" {
				l.report(agent.CheckConfig, agent.Warning, fmt.Sprintf("%s has the tool pattern %q, which %s", who, strings.TrimSpace(pattern), doubt), fix)
			}
		}
	}
	for _, i := range l.spec.Interceptors {
		check(fmt.Sprintf("the interceptor %q", i.Name), i.Tools)
	}
	for _, h := range l.spec.Hooks {
		check(fmt.Sprintf("the hook %q", h.Name), h.Tools)
	}
}

// checkSystem warns of the options that do nothing on this operating system.
// The shield and the sandbox say so themselves.
func (l *Launch) checkSystem(system string) {
	if system != "linux" && l.spec.MaxMemory > 0 {
		l.report(agent.CheckConfig, agent.Warning, "--max-memory does nothing on this system, where agentrun cannot weigh a process", "leave it out")
	}
}
