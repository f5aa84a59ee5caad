package config

import (
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/launcher/spec"
)

const secretSyntax = "write it as NAME@HOST[:PORT][,HOST...], where NAME is a variable's name and not its value"

// parseSecret reads NAME or NAME@HOST[,HOST...]. Its errors leave out the text, in case that holds the value.
func parseSecret(text string) (spec.Secret, error) {
	name, hosts, hasHosts := strings.Cut(text, "@")
	s := spec.Secret{Name: name}
	if !environ.IsName(name) {
		return s, mistake("it does not begin with a variable's name", secretSyntax)
	}
	if hasHosts {
		s.Hosts = (&Key{Kind: Names}).split(hosts)
	}
	if slices.Contains(s.Hosts, "") {
		return s, mistake("no host follows the @", secretSyntax)
	}
	return s, nil
}

// addSecret adds s to a list. An earlier entry of the same name gains its hosts and its command.
func addSecret(list *[]spec.Secret, s spec.Secret) {
	at := slices.IndexFunc(*list, func(other spec.Secret) bool { return other.Name == s.Name })
	if at < 0 {
		*list = append(*list, s)
		return
	}
	earlier := &(*list)[at]
	for _, host := range s.Hosts {
		earlier.Hosts = appendNew(earlier.Hosts, host)
	}
	if s.Command != nil {
		earlier.Command = s.Command
	}
	earlier.FromFile = earlier.FromFile && s.FromFile
}

func (l *loader) loadSecrets(list field, untrusted bool) {
	for _, entry := range l.entries(list, "name") {
		s := spec.Secret{FromFile: true}
		for _, f := range entry.fields {
			switch f.name {
			case "name":
				s.Name = l.text(f)
				if s.Name != "" && !environ.IsName(s.Name) {
					l.fail(f.at, "a secret's name must be that of a variable", `write it as name = "GH_TOKEN"`)
				}
			case "hosts":
				l.setField(&s.Hosts, Key{Kind: Names}, f)
			case "command":
				s.Command = l.shellLineOrArgv(f)
			default:
				l.unknown(f.at, f.name, list.name, []string{"name", "hosts", "command"})
			}
		}
		if untrusted {
			l.ignore(list.name)
		} else {
			addSecret(&l.config.Secrets, s)
		}
	}
}

func (l *loader) shellLineOrArgv(f field) []string {
	if f.value.kind == isArray {
		return l.argv(f)
	}
	return []string{"/bin/sh", "-c", l.text(f)}
}
