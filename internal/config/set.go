package config

import (
	"fmt"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/agentrun/agentrun/envwhitelist"
	"github.com/agentrun/agentrun/internal/state"
)

const maxValue = 4096

// split returns the entries in one value of a flag or a file.
func (k *Key) split(text string) []string {
	if k.Kind != Names && k.Kind != Ports {
		return []string{text}
	}
	var entries []string
	for entry := range strings.SplitSeq(text, ",") {
		if entry = strings.TrimSpace(entry); entry != "" {
			entries = append(entries, entry)
		}
	}
	if entries == nil {
		return []string{""}
	}
	return entries
}

// splitVariable is split for a variable, which cannot be repeated as a flag can.
func (k *Key) splitVariable(text string) []string {
	switch {
	case text == "":
		return nil
	case k.Kind == Paths:
		return strings.FieldsFunc(text, func(r rune) bool { return r == filepath.ListSeparator })
	case k.Kind == Regexps:
		return strings.FieldsFunc(text, func(r rune) bool { return r == '\n' || r == '\r' })
	}
	return k.split(text)
}

// set gives k the value text in c, or adds it to k's list, and reports whether it was valid.
func (l *loader) set(c *Config, k *Key, text string, at place) bool {
	var err error
	switch p := k.field(c); {
	case text == "":
		err = mistake{"the value is empty", "give one, or leave the setting out"}
	case len(text) > maxValue || strings.ContainsRune(text, 0):
		err = mistake{fmt.Sprintf("the value is over %d bytes long or holds a NUL", maxValue), "shorten it"}
	case k.Kind == Choice:
		err = k.choose(p.(*string), text)
	case k.Kind == Bool:
		err = assign(p.(*bool), parseBool, text)
	case k.Kind == Duration:
		err = assign(p.(*time.Duration), ParseDuration, text)
	case k.Kind == Size:
		err = assign(p.(*int64), ParseSize, text)
	case k.Kind == Ports:
		err = add(p.(*[]int), parsePort, text)
	case k.Kind == Paths:
		err = add(p.(*[]string), func(s string) (string, error) { return l.absolute(s, at.dir) }, text)
	default:
		err = add(p.(*[]string), k.parseEntry, text)
	}
	if err != nil {
		l.reject(at, k.Name, err)
	}
	return err == nil
}

func assign[T any](p *T, parse func(string) (T, error), text string) error {
	v, err := parse(text)
	if err == nil {
		*p = v
	}
	return err
}

func add[T comparable](list *[]T, parse func(string) (T, error), text string) error {
	v, err := parse(text)
	if err == nil {
		*list = appendNew(*list, v)
	}
	return err
}

// setField reads a field of a [[hook]] or [[ci]] entry into the pointer p.
func (l *loader) setField(p any, k Key, f field) {
	k.Name, k.field = f.name, func(*Config) any { return p }
	l.loadSetting(&k, f, false)
}

func (k *Key) choose(p *string, text string) error {
	if on, err := parseBool(text); err == nil && slices.Contains(k.Choices, "on") {
		if text = "off"; on {
			text = "on"
		}
	}
	if !slices.Contains(k.Choices, text) {
		last := len(k.Choices) - 1
		return mistake{fmt.Sprintf("%q is not a choice", text), "use " + strings.Join(k.Choices[:last], ", ") + " or " + k.Choices[last]}
	}
	*p = text
	return nil
}

func parseBool(text string) (bool, error) {
	switch strings.ToLower(text) {
	case "true", "1", "yes", "on":
		return true, nil
	case "false", "0", "no", "off":
		return false, nil
	}
	return false, mistake{fmt.Sprintf("%q is neither true nor false", text), "use true or false"}
}

func parsePort(text string) (int, error) {
	port, err := strconv.ParseUint(text, 10, 16)
	if err != nil || port == 0 {
		return 0, mistake{fmt.Sprintf("%q is not a port", text), "use a number from 1 to 65535"}
	}
	return int(port), nil
}

func (k *Key) parseEntry(text string) (string, error) {
	switch {
	case k.Kind == Regexps:
		if _, err := regexp.Compile(text); err != nil {
			return "", mistake{err.Error(), `write a regular expression, not a glob: .* matches anything, and \ makes a sign literal`}
		}
	case k.Name == "env_allow", k.Name == "env_deny":
		if err := (envwhitelist.Policy{Allow: []string{text}}).Validate(); err != nil {
			cut := strings.LastIndex(err.Error(), ": ")
			return "", mistake{err.Error()[:cut], err.Error()[cut+2:]}
		}
	}
	return text, nil
}

func (l *loader) absolute(path, dir string) (string, error) {
	first, rest, _ := strings.Cut(path, "/")
	switch {
	case first == "~":
		home, err := state.Home(l.getenv)
		if err != nil {
			return "", mistake{"cannot expand ~: " + err.Error(), "set HOME, or write the full path"}
		}
		return filepath.Join(home, rest), nil
	case strings.HasPrefix(first, "~"), strings.HasPrefix(first, "$"):
		return "", mistake{fmt.Sprintf("%q is not expanded", first), "start the path with ~/ or /, or with ./ if that is the folder's name"}
	case filepath.IsAbs(path):
		return filepath.Clean(path), nil
	}
	return filepath.Join(dir, path), nil
}

// tightens reports whether an untrusted project may give k the value that it
// has in wanted. Repeating what is in force asks for nothing, so it may.
func (k *Key) tightens(current, wanted *Config) bool {
	switch want := k.field(wanted).(type) {
	case *string:
		step := slices.Index(k.Choices, *want) - slices.Index(k.Choices, *k.field(current).(*string))
		return step == 0 || step > 0 && k.Tighten == Stricter
	case *[]string:
		return k.Tighten == Add && !deniesVital(wanted.EnvDeny)
	}
	return false
}

// deniesVital reports whether patterns would drop a variable whose loss sends
// the agent to other programs, other settings, or round the user's proxy.
func deniesVital(patterns []string) bool {
	if len(patterns) == 0 {
		return false
	}
	var env []string
	for name := range strings.FieldsSeq(`PATH HOME
		HTTP_PROXY HTTPS_PROXY ALL_PROXY NO_PROXY FTP_PROXY GRPC_PROXY NODE_USE_ENV_PROXY
		NPM_CONFIG_PROXY NPM_CONFIG_HTTPS_PROXY NPM_CONFIG_NOPROXY NPM_CONFIG_CAFILE
		SSL_CERT_FILE SSL_CERT_DIR NODE_EXTRA_CA_CERTS NODE_USE_SYSTEM_CA REQUESTS_CA_BUNDLE CURL_CA_BUNDLE AWS_CA_BUNDLE
		GIT_SSL_CAINFO GIT_SSL_CAPATH PIP_CERT NIX_SSL_CERT_FILE CARGO_HTTP_CAINFO DENO_CERT DENO_TLS_CA_STORE
		GRPC_DEFAULT_SSL_ROOTS_FILE_PATH OPENSSL_CONF UV_NATIVE_TLS CODEX_CA_CERTIFICATE
		CLAUDE_CODE_CERT_STORE CLAUDE_CODE_CLIENT_CERT CLAUDE_CODE_CLIENT_KEY CLAUDE_CODE_CLIENT_KEY_PASSPHRASE
		ANTHROPIC_BASE_URL OPENAI_BASE_URL CLAUDE_CONFIG_DIR CODEX_HOME XDG_CONFIG_HOME XDG_STATE_HOME`) {
		env = append(env, name+"=")
		if strings.HasSuffix(name, "_PROXY") || strings.HasPrefix(name, "NPM_") {
			env = append(env, strings.ToLower(name)+"=")
		}
	}
	return len(envwhitelist.Filter(env, envwhitelist.Policy{Mode: envwhitelist.Inherit, Deny: patterns}).Dropped) > 0
}
