// Package config merges flags, AGENTRUN_* variables, the project's file and the
// user's file into one [Config], and keeps the record of trusted projects.
package config

import (
	"cmp"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/diag"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
	"github.com/agentrun/agentrun/internal/state"
	"github.com/agentrun/agentrun/launcher/hook"
	"github.com/agentrun/agentrun/launcher/mode"
	"github.com/agentrun/agentrun/launcher/spec"
)

// ProjectFileName is the name of a project's file.
const ProjectFileName = ".agentrun.toml"

// Source is what a configuration is loaded from.
type Source struct {
	Dir    string              // the working directory; the process's when empty
	Getenv func(string) string // os.Getenv when nil
	Flags  []Flag
}

// Flag is a flag that the user gave, with its values as typed. No values means a bare flag.
type Flag struct {
	Key    string // a Name in [Keys]
	Values []string
}

// Config is the merged configuration, with defaults filled in.
type Config struct {
	// Spec has the options, and the hooks: the user's, then a trusted project's.
	// What to launch, and which of the checks may run, is for the command to add.
	spec.Spec

	ArgsFile       string
	AllowProjectCI bool

	Trusted  []string // folders whose projects the user's file trusts
	Declared []Check  // the user's, then the project's, trusted or not

	UserFile       string // "" when there is none
	ProjectTrusted bool
	// TrustedBy is the folder in Trusted that holds the project, if one does.
	// [Revoke] cannot withdraw that trust.
	TrustedBy string

	projectHash string
}

// Check is a [[ci]] entry. A project's may run only with trust or confirmation.
type Check struct {
	spec.Check
	Project bool
}

type loader struct {
	getenv func(string) string
	config *Config
	errs   []*diag.Problem
	// requests are an untrusted project's settings, which are weighed last.
	requests []projectRequest
	// overridden names the options that a variable or a flag has set.
	overridden []string
}

// Load reads the configuration. Its error is a *multierror.Error of [*diag.Problem]s,
// one for each mistake in any source.
func Load(src Source) (*Config, error) {
	l := &loader{getenv: src.Getenv, config: &Config{}}
	if l.getenv == nil {
		l.getenv = os.Getenv
	}
	dir := disk.Physical(cmp.Or(src.Dir, "."))
	l.setDefaults()
	l.loadUser()
	l.loadProject(dir)
	for i := range Keys {
		k := &Keys[i]
		if k.FlagOnly {
			continue
		}
		for _, text := range k.splitVariable(l.getenv(k.Variable())) {
			l.set(l.config, k, text, place{path: k.Variable(), dir: dir})
			l.overridden = append(l.overridden, k.Name)
		}
	}
	for _, f := range src.Flags {
		l.loadFlag(f, dir)
		l.overridden = append(l.overridden, f.Key)
	}
	l.grantRequests()
	if len(l.errs) > 0 {
		return nil, l.err()
	}
	// A 0 that the user gave means "none", and in a Spec it would mean the default.
	l.config.Grace = cmp.Or(l.config.Grace, -1)
	l.config.MaxOutput = cmp.Or(l.config.MaxOutput, -1)
	return l.config, nil
}

func (l *loader) loadFlag(f Flag, dir string) {
	k := FindKey(f.Key)
	if k == nil {
		l.unknown(place{path: "--" + f.Key}, f.Key, "", topLevelNames())
		return
	}
	if len(f.Values) == 0 {
		f.Values = []string{k.Bare}
	}
	for _, value := range f.Values {
		for _, text := range k.split(value) {
			l.set(l.config, k, text, place{path: "--" + k.Flag(), dir: dir})
		}
	}
}

func present(path string) bool {
	_, err := os.Lstat(path)
	return err == nil
}

func (l *loader) loadUser() {
	base := l.getenv("XDG_CONFIG_HOME")
	if !filepath.IsAbs(base) {
		home, err := state.Home(l.getenv)
		if err != nil {
			return
		}
		base = filepath.Join(home, ".config")
	}
	if path := filepath.Join(base, "agentrun", "config.toml"); present(path) {
		l.config.UserFile = path
		if data, ok := l.read(path); ok {
			l.loadFile(path, data, false)
		}
	}
}

// projectFile is a project's file that could be read.
type projectFile struct {
	path, hash string
	data       []byte
	trusted    bool
	trustedBy  string
}

// nearestProject returns the path of the first project file from dir upwards; "" if none.
func nearestProject(dir string) string {
	for _, above := range disk.Upwards(dir) {
		if path := filepath.Join(above, ProjectFileName); present(path) {
			return path
		}
	}
	return ""
}

func (l *loader) readProject(path string) (projectFile, bool) {
	data, ok := l.read(path)
	inMain := inMainWorkTree(path)
	f := projectFile{path: path, data: data, hash: hash(data)}
	f.trustedBy = cmp.Or(holder(l.config.Trusted, filepath.Dir(path)), holder(l.config.Trusted, filepath.Dir(inMain)))
	isRecorded := recorded(l.getenv, path, f.hash) || recorded(l.getenv, inMain, f.hash)
	f.trusted = ok && (f.trustedBy != "" || isRecorded)
	return f, ok
}

func (l *loader) loadProject(dir string) {
	c := l.config
	c.Project.File = nearestProject(dir)
	if c.Project.File == "" {
		return
	}
	nearest, ok := l.readProject(c.Project.File)
	if !ok {
		return
	}
	if !nearest.trusted {
		l.loadEnclosingProject(nearest.path)
	}
	c.projectHash = nearest.hash
	c.TrustedBy = nearest.trustedBy
	c.ProjectTrusted = nearest.trusted
	l.loadFile(nearest.path, nearest.data, true)
}

func (l *loader) loadFile(path string, data []byte, project bool) {
	for _, f := range l.parse(path, data) {
		switch k := FindKey(f.name); {
		case f.name == "secret":
			l.loadSecrets(f, project && !l.config.ProjectTrusted)
		case k != nil && !k.FlagOnly:
			l.loadSetting(k, f, project && !l.config.ProjectTrusted)
		case f.name == "hook":
			l.loadHooks(f, project)
		case f.name == "ci":
			l.loadChecks(f, project)
		case f.name != "trusted":
			l.unknown(f.at, f.name, "", topLevelNames())
		case project:
			l.ignore(f.name)
		default:
			l.setField(&l.config.Trusted, Key{Kind: Paths}, f)
		}
	}
}

func (l *loader) loadSetting(k *Key, f field, untrusted bool) {
	values := l.scalars(f, k.Kind)
	if untrusted && k.isTooLong(values) {
		l.ignore(k.Name)
		return
	}
	for _, v := range values {
		for _, text := range k.split(v.text) {
			if untrusted {
				l.takeRequest(projectRequest{k, text, v.at})
			} else {
				l.set(l.config, k, text, v.at)
			}
		}
	}
}

func (l *loader) ignore(key string) {
	l.config.Project.Ignored = appendNew(l.config.Project.Ignored, key)
}

func appendNew[T comparable](list []T, v T) []T {
	if slices.Contains(list, v) {
		return list
	}
	return append(list, v)
}

func (l *loader) loadHooks(list field, project bool) {
	for _, entry := range l.entries(list, "name", "command") {
		h := hook.Command{Timeout: hook.DefaultTimeout, OnFailure: "deny", Protocol: string(mode.ProtocolOwn), Project: project}
		if project {
			h.Dir = entry.at.dir
		}
		for _, f := range entry.fields {
			switch f.name {
			case "name":
				h.Name = l.text(f)
			case "command":
				h.Argv = l.withProgramFrom(entry.at.dir, l.argv(f))
			case "tools":
				// A pattern may be empty, or hold commas.
				for _, v := range l.scalars(f, Names) {
					h.Tools = append(h.Tools, v.text)
				}
			case "timeout":
				l.setField(&h.Timeout, Key{Kind: Duration}, f)
				if h.Timeout == 0 {
					l.fail(f.at, "a hook's timeout cannot be zero", `give a duration such as "5s"`)
				}
			case "on_failure":
				l.setField(&h.OnFailure, Key{Kind: Choice, Choices: []string{"deny", "allow"}}, f)
			case "protocol":
				l.setField(&h.Protocol, Key{Kind: Choice, Choices: mode.ProtocolOwn.Scale().Values}, f)
			default:
				l.unknown(f.at, f.name, list.name, []string{"name", "command", "tools", "timeout", "on_failure", "protocol"})
			}
		}
		if project && !l.config.ProjectTrusted {
			l.ignore(list.name)
			continue
		}
		// A project cannot displace the user's hook: both run, and a denial says which spoke.
		mayRename := project && len(l.errs) == 0
		for mayRename && slices.ContainsFunc(l.config.Hooks, func(o hook.Command) bool { return o.Name == h.Name }) {
			h.Name += " (project)"
		}
		l.config.Hooks = append(l.config.Hooks, h)
	}
}

// withProgramFrom finds a hook's program from the folder of the file that names it. The
// user's hooks run in the workspace, where a relative path would be a stranger's program.
func (l *loader) withProgramFrom(dir string, argv []string) []string {
	if len(argv) == 0 {
		return nil
	}
	if rest, inHome := strings.CutPrefix(argv[0], "~/"); inHome {
		argv[0] = filepath.Join(l.getenv("HOME"), rest)
	} else if strings.Contains(argv[0], "/") && !filepath.IsAbs(argv[0]) {
		argv[0] = filepath.Join(dir, argv[0])
	}
	return argv
}

func (l *loader) loadChecks(list field, project bool) {
	c := l.config
	for _, entry := range l.entries(list, "name", "command") {
		check := Check{Project: project}
		for _, f := range entry.fields {
			switch f.name {
			case "name":
				check.Name = l.text(f)
			case "command":
				check.Command = l.text(f)
			case "glob":
				if f.value.kind != isString || f.value.text != "" {
					check.Glob = l.text(f)
				}
			case "timeout":
				l.setField(&check.Timeout, Key{Kind: Duration}, f)
			default:
				l.unknown(f.at, f.name, list.name, []string{"name", "command", "glob", "timeout"})
			}
		}
		switch i := slices.IndexFunc(c.Declared, func(o Check) bool { return o.Name == check.Name }); {
		case i < 0:
			c.Declared = append(c.Declared, check)
		case c.ProjectTrusted:
			c.Declared[i] = check
		default:
			l.ignore("ci." + check.Name)
		}
	}
}

// entries returns the tables of a list such as [[hook]], having checked that
// each has the required keys and a name of its own.
func (l *loader) entries(list field, requiredKeys ...string) []*value {
	if list.value.kind != isArray || slices.ContainsFunc(list.value.items, func(v *value) bool { return v.kind != isTable }) {
		l.fail(list.at, list.name+" must be a list of tables", fmt.Sprintf("start each entry with [[%s]], in double brackets", list.name))
		return nil
	}
	seen := map[string]bool{}
	for _, entry := range list.value.items {
		for _, required := range requiredKeys {
			if entry.get(required) == nil {
				l.fail(entry.at, fmt.Sprintf("this [[%s]] has no %s", list.name, required), "add a line that starts: "+required+" =")
			}
		}
		if name := entry.get("name"); name != nil && name.text != "" {
			if seen[name.text] {
				l.fail(name.at, fmt.Sprintf("a second [[%s]] is named %q", list.name, name.text), "give each its own name")
			}
			seen[name.text] = true
		}
	}
	return list.value.items
}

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
