package compat

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
)

// checkCommands tries each recorded command line, which has one flag at most.
func checkCommands(t *testing.T, file string) (breaks []string) {
	p := newLineParser(t)
	for _, group := range groupLines(readLines(t, file)) {
		if p.accepts(group.joined) {
			continue
		}
		for _, line := range group.lines {
			if !p.accepts(strings.Fields(line)) {
				breaks = append(breaks, fmt.Sprintf("`%s` is no longer accepted", line))
			}
		}
	}
	return breaks
}

// lineGroup is command lines that one process can try together.
type lineGroup struct {
	lines  []string
	joined []string // the command, with the flags of all the lines
}

// groupLines joins each command's long flags that take a value. Any other line
// stays alone: the parser refuses a flag beside its alias, and a flag that came
// to need a value would take the next flag for it.
func groupLines(lines []string) map[string]lineGroup {
	groups := map[string]lineGroup{}
	for _, line := range lines {
		command, flag, _ := strings.Cut(line, " --")
		if !strings.Contains(flag, " ") {
			groups["alone: "+line] = lineGroup{lines: []string{line}, joined: strings.Fields(line)}
			continue
		}
		group, exists := groups[command]
		if !exists {
			group.joined = strings.Fields(command)
		}
		group.lines = append(group.lines, line)
		group.joined = append(group.joined, strings.Fields("--"+flag)...)
		groups[command] = group
	}
	return groups
}

// lineParser asks the programs whether they accept a command line, and runs no command.
type lineParser struct {
	*bed
	helps map[string]testbed.Result // by command, such as "agentrun batch"
}

func newLineParser(t *testing.T) *lineParser {
	b := plainBed(t)
	b.addFleet()
	return &lineParser{bed: b, helps: map[string]testbed.Result{}}
}

func (p *lineParser) help(command []string) testbed.Result {
	name := strings.Join(command, " ")
	if _, asked := p.helps[name]; !asked {
		p.helps[name] = p.Run(slices.Concat(command, []string{"--help"})...)
	}
	return p.helps[name]
}

// accepts appends --help to argv. The command's help is printed only if the parser
// knows the flag, and gives it neither more nor fewer words than argv does.
func (p *lineParser) accepts(argv []string) bool {
	flagAt := slices.IndexFunc(argv, func(word string) bool { return strings.HasPrefix(word, "-") })
	if flagAt < 0 {
		return p.help(argv).Code == 0
	}
	if argv[flagAt] != "-h" && argv[flagAt] != "--help" {
		argv = slices.Concat(argv, []string{"--help"})
	}
	result := p.Run(argv...)
	return result.Code == 0 && result.Stdout == p.help(argv[:flagAt]).Stdout
}

// setting is one way to configure agentrun. It has one of Flag, Variable and File.
type setting struct {
	Flag     string `json:"flag,omitempty"`
	Variable string `json:"variable,omitempty"` // NAME=value
	File     string `json:"file,omitempty"`     // the text of the user's config.toml
	// Invalid marks a value that must be refused. A variable that nothing reads
	// is accepted with any value, so only a refusal shows that it is still read.
	Invalid bool `json:"invalid,omitempty"`
}

func checkSettings(t *testing.T, file string) (breaks []string) {
	b := plainBed(t)
	if b.objection(setting{File: "no_such_key = 1"}) == "" {
		t.Fatal("an unknown key is accepted, so a key that was dropped would go unnoticed")
	}
	for _, line := range readLines(t, file) {
		s := decode[setting](t, line)
		objection := b.objection(s)
		switch {
		case s.Invalid && objection == "":
			breaks = append(breaks, fmt.Sprintf("%s is no longer read: an invalid value is accepted", line))
		case !s.Invalid && objection != "":
			breaks = append(breaks, fmt.Sprintf("%s is no longer accepted: %s", line, objection))
		}
	}
	return breaks
}

const userConfig = "~/.config/agentrun/config.toml"

// preflightReport is what the checks need of `agentrun preflight --json`.
type preflightReport struct {
	Findings []struct{ Check, Level, Message string }
	Env      struct{ Kept []string }
}

// objection returns what agentrun has against a setting, or "". Whether this
// machine could honour it, as with the sandbox, does not count.
func (b *bed) objection(s setting) string {
	b.Write(userConfig, s.File)
	cmd := b.Command(slices.Concat([]string{"agentrun"}, strings.Fields(s.Flag), []string{"preflight", "--json", "run", "--", "true"})...)
	if s.Variable != "" {
		cmd.Env = append(cmd.Env, s.Variable)
	}
	result := b.Start(cmd).Wait()
	if result.Stdout == "" {
		return result.String()
	}
	for _, finding := range decode[preflightReport](b.t, result.Stdout).Findings {
		if finding.Check == "config" && finding.Level != "note" {
			return finding.Message
		}
	}
	return ""
}
