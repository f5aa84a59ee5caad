package killclass

import (
	"maps"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/procwatch"
	"github.com/agentrun/agentrun/procwatch/killclass/shell/text"
)

// A rule is one of the verdict's rules. They are in order of precedence among
// the kills of one command.
type rule int

const (
	bareRuntime rule = iota
	hitsAgent
	hitsDaemon
	hitsNeighbour
	mixed
	doubtful
	foreign
	harmlessKill
)

func (k *kill) hits(roles ...procwatch.Role) (hit []*process) {
	for _, p := range k.targets {
		if slices.Contains(roles, p.Role) {
			hit = append(hit, p)
		}
	}
	return byNumber(hit)
}

func (k *kill) rule() rule {
	jobs := len(k.hits(procwatch.Job))
	hitsOwn := jobs > 0 || k.own
	hitsOthers := jobs < len(k.targets)
	switch {
	case hitsOwn && !hitsOthers && k.doubt == "":
		return harmlessKill
	case len(k.patterns) > 0 && !slices.ContainsFunc(k.patterns, func(p string) bool { return !isBare(p) }):
		return bareRuntime
	case len(k.hits(procwatch.Agent, procwatch.Supervisor, procwatch.Host)) > 0:
		return hitsAgent
	case len(k.hits(procwatch.MCP)) > 0:
		return hitsDaemon
	case len(k.hits(procwatch.Neighbour)) > 0:
		return hitsNeighbour
	case slices.ContainsFunc(k.patterns, namesMCP) || slices.ContainsFunc(k.names, namesMCP):
		return hitsDaemon
	case k.sweeping && hitsOwn && hitsOthers:
		return mixed
	case k.doubt != "":
		return doubtful
	case len(k.targets) > 0:
		return foreign
	}
	return harmlessKill
}

// plainSpelling undoes the ways of writing a plain word as a pattern, such as "[n]ode".
func plainSpelling(pattern string) string {
	pattern = strings.NewReplacer(`\b`, "", `\<`, "", `\>`, "", `\`, "").Replace(strings.ToLower(pattern))
	var b strings.Builder
	for i := 0; i < len(pattern); i++ {
		rest := pattern[i:]
		switch {
		case len(rest) > 2 && rest[0] == '[' && rest[2] == ']':
			b.WriteByte(rest[1])
			i += 2
		case text.StartsWithBothCases(rest):
			b.WriteByte(rest[1])
			i += 3
		default:
			b.WriteByte(rest[0])
		}
	}
	return b.String()
}

// isBare reports whether a pattern, or one of its alternatives, is just a runtime
// or a wildcard.
func isBare(pattern string) bool {
	pattern = plainSpelling(pattern)
	if inner := strings.Trim(pattern, "^$.*"); strings.HasPrefix(inner, "(") && strings.Index(inner, ")") == len(inner)-1 {
		pattern = inner[1 : len(inner)-1]
	}
	if strings.Contains(pattern, "(") {
		return false
	}
	for word := range strings.SplitSeq(pattern, "|") {
		word = strings.Trim(word, "^$.*+?% ")
		if word == "" {
			return true
		}
		for _, dir := range []string{"/usr", "/local", "/bin/"} {
			word = strings.TrimPrefix(word, dir)
		}
		word = strings.Trim(word, "/.")
		if text.HasWord("node nodejs uv venv java ruby perl", word) || strings.TrimRight(word, "0123456789.[]-") == "python" {
			return true
		}
	}
	return false
}

// namesMCP reports whether a pattern is aimed at a daemon by its words. "weather-mcp" and
// "test_mcp.py" are not: they are what people who write servers call their own files.
func namesMCP(pattern string) bool {
	pattern = plainSpelling(pattern)
	words := text.Words(pattern, "-_")
	return slices.Contains(words, "mcp") || strings.Contains(pattern, "mcp_server") || strings.Contains(pattern, "mcp-server")
}

func (j *judge) verdict() Result {
	result := Result{Verdict: Allow, Targets: []int{}, Reason: "Nothing on this machine is signalled."}
	if len(j.kills) == 0 {
		return result
	}
	var worst *kill
	worstRule := harmlessKill
	targets := map[int]*process{}
	for _, k := range j.kills {
		maps.Copy(targets, k.targets)
		result.Foreign = result.Foreign || len(k.hits(procwatch.Other)) > 0
		if r := k.rule(); r < worstRule {
			worst = k
			worstRule = r
		}
		if k.own || len(k.targets) > 0 {
			result.Reason = "Only this session's own jobs are signalled."
		}
	}
	result.Targets = append(result.Targets, slices.Sorted(maps.Keys(targets))...)
	switch worstRule {
	case bareRuntime, mixed:
		result.Class = BroadProcessKill
	case hitsAgent:
		result.Class = AgentKill
	case hitsDaemon:
		result.Class = ManualDaemonKill
	case hitsNeighbour:
		result.Class = NeighbourKill
	case doubtful:
		result.Verdict = Ambiguous
		result.Reason = worst.what + " may signal a process, but " + worst.doubt + "."
	case foreign:
		result.Reason = worst.what + " signals " + describe(worst.hits(procwatch.Other)) + ", which this session did not start."
	case harmlessKill:
	}
	if result.Class != "" {
		result.Verdict = Deny
		result.Foreign = false
		result.Reason = j.denial(worst, worstRule)
	} else if j.ownHit != "" {
		result.Warning = ownShellWarning(j.ownHit, (&kill{targets: targets}).hits(procwatch.Job))
	}
	return result
}
