//go:build record

package compat

import (
	"cmp"
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// samples has a valid value for each placeholder in the help that does not take just any word.
var samples = map[string]string{
	"AGENT": "claude", "DURATION": "90s", "HOST:PORT": "127.0.0.1:7233", "I/N": "0/2", "N": "2", "N/s": "5/s",
	"PORT": "5432", "SIZE": "512MiB", "TIME": "90s", "USD": "1.5",
}

// anyWord is the sample for the other placeholders. It is a check's name, for --skip-check.
const anyWord = "auth"

// option is one name of a flag, as the help lists it.
type option struct {
	name   string   // with its dashes
	bare   bool     // it can stand without a value
	values []string // all its choices, or one sample
}

// spellings returns the ways to write the option on a command line.
func (o option) spellings() []string {
	var spellings []string
	separator := " "
	if o.bare {
		spellings = append(spellings, o.name)
		separator = "="
	}
	for _, value := range o.values {
		spellings = append(spellings, o.name+separator+value)
	}
	return spellings
}

var (
	// commandLine matches the first column of "  ps  show the live sessions". In an example, one space follows the first word.
	commandLine = regexp.MustCompile(`(?m)^  ([a-z][\w-]*)  `)
	// optionLine matches the first column of "  --out FILE, -o FILE  write the rows".
	optionLine = regexp.MustCompile(`(?m)^  (-.*?)  `)
	// optionSyntax matches "--json", "-o FILE", "--net=open|allowlist" and "--sandbox[=off|on]".
	optionSyntax = regexp.MustCompile(`^(-[\w-]+)(?: (\S+)|(\[?)=([\w|-]+))?`)
)

func commandsIn(help string) (names []string) {
	for _, match := range commandLine.FindAllStringSubmatch(help, -1) {
		names = append(names, match[1])
	}
	return names
}

func optionsIn(help string) (options []option) {
	for _, line := range optionLine.FindAllStringSubmatch(help, -1) {
		for syntax := range strings.SplitSeq(line[1], ", ") {
			match := optionSyntax.FindStringSubmatch(syntax)
			name := match[1]
			placeholder := match[2]
			isValueOptional := match[3] != ""
			choices := match[4]
			switch {
			case choices != "":
				options = append(options, option{name: name, bare: isValueOptional, values: strings.Split(choices, "|")})
			case placeholder != "":
				options = append(options, option{name: name, values: []string{cmp.Or(samples[placeholder], anyWord)}})
			default:
				options = append(options, option{name: name, bare: true})
			}
		}
	}
	return options
}

// recordCommands writes a command line for each command and each flag in the help, from which
// the man page is made too.
func recordCommands(t *testing.T, folder string) {
	p := newLineParser(t)
	globals := optionsIn(p.succeed("agentrun", "--help"))
	var lines []string
	for _, program := range []string{"agentrun", "agentrun-fleet"} {
		names := commandsIn(p.succeed(program, "--help"))
		if len(names) == 0 {
			t.Fatalf("the help of %s lists no command", program)
		}
		lines = append(lines, p.documentedLines([]string{program}, globals)...)
		for _, name := range names {
			if name == "help" {
				// `help --help` is about the program, and so lists flags that `help` does not take.
				lines = append(lines, program+" help")
				continue
			}
			lines = append(lines, p.documentedLines([]string{program, name}, globals)...)
		}
	}
	slices.Sort(lines)
	writeLines(t, filepath.Join(folder, "commands.txt"), slices.Compact(lines))
}

// takesGlobals matches a command's help that refers to agentrun's own options, and does not list them.
var takesGlobals = regexp.MustCompile(`agentrun --help lists|agentrun's options`)

// documentedLines returns the command, and the command with each flag that its help
// lists or refers to. The settings cover the other values of the global flags.
func (p *lineParser) documentedLines(command []string, globals []option) []string {
	prefix := strings.Join(command, " ")
	help := p.help(command).Stdout
	lines := []string{prefix}
	for _, o := range optionsIn(help) {
		for _, spelling := range o.spellings() {
			line := prefix + " " + spelling
			if !p.accepts(strings.Fields(line)) {
				p.t.Errorf("the release refuses `%s`; its placeholder may need a sample", line)
			}
			lines = append(lines, line)
		}
	}
	if !takesGlobals.MatchString(help) {
		return lines
	}
	for _, o := range globals {
		line := prefix + " " + o.spellings()[0]
		if p.accepts(strings.Fields(line)) {
			lines = append(lines, line)
		}
	}
	return lines
}

// unlistedSettings are the keys and the forms of values that the help does not show.
var unlistedSettings = []setting{
	{File: `trusted = ["~/work"]`},
	{File: "[[hook]]\nname = 'a'\ncommand = ['true']\ntools = ['Bash']\ntimeout = '2s'\non_failure = 'allow'\nprotocol = 'claude'"},
	{File: "[[hook]]\nname = 'a'\ncommand = ['true']\non_failure = 'deny'\nprotocol = 'agentrun'"},
	{File: "[[ci]]\nname = 'a'\ncommand = 'true'\nglob = '*.go,go.mod'\ntimeout = '10m'"},
	{File: "timeout = 90"},
	{File: "timeout = '1h30m'"},
	{File: "max_output = 4096"},
	{File: "max_output = '5MB'"},
	{File: "max_output = '512m'"},
}

// invalidValues has, for every kind of setting, a value that it cannot take.
var invalidValues = []string{",", "(", "$HOME"}

// recordSettings writes each global option as a flag and, if it is one, as a key and a variable.
func recordSettings(t *testing.T, folder string) {
	b := plainBed(t)
	settings := slices.Clone(unlistedSettings)
	for _, o := range optionsIn(b.succeed("agentrun", "--help")) {
		settings = append(settings, b.settingsOf(o)...)
	}
	for _, name := range b.preflightChecks() {
		settings = append(settings, setting{Flag: "--skip-check=" + name})
	}
	var lines []string
	for _, s := range settings {
		if objection := b.objection(s); objection != "" && !s.Invalid {
			t.Errorf("the release refuses %+v: %s", s, objection)
		}
		lines = append(lines, encode(t, s))
	}
	writeLines(t, filepath.Join(folder, "settings.jsonl"), lines)
}

func (b *bed) preflightChecks() (names []string) {
	b.Write(userConfig, "")
	refusal := b.Run("agentrun", "--skip-check=unknown", "preflight", "run", "--", "true")
	match := regexp.MustCompile(`the checks are (.*)`).FindStringSubmatch(refusal.Stderr)
	if match == nil {
		b.t.Fatalf("the release does not list its preflight checks: %v", refusal)
	}
	return strings.Split(match[1], ", ")
}

// settingsOf returns nothing for an option that is only a flag.
func (b *bed) settingsOf(o option) (settings []setting) {
	key := strings.ReplaceAll(strings.TrimLeft(o.name, "-"), "-", "_")
	variable := "AGENTRUN_" + strings.ToUpper(key)
	for _, value := range invalidValues {
		if s := (setting{Variable: variable + "=" + value, Invalid: true}); b.objection(s) != "" {
			settings = append(settings, s)
			break
		}
	}
	if len(settings) == 0 {
		return nil
	}
	for _, spelling := range o.spellings() {
		settings = append(settings, setting{Flag: spelling})
	}
	values := o.values
	if o.bare {
		values = append([]string{"true", "false"}, values...)
	}
	for _, value := range values {
		settings = append(settings, setting{Variable: variable + "=" + value})
		for _, form := range []string{"%s = %s", "%s = '%s'", "%s = [%s]", "%s = ['%s']"} {
			if s := (setting{File: fmt.Sprintf(form, key, value)}); b.objection(s) == "" {
				settings = append(settings, s)
			}
		}
	}
	return settings
}
