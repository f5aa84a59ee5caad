package envwhitelist

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

// isStandard reports whether a variable is known, by its name and its value, to
// hold no secret.
func isStandard(name, value string) bool {
	switch {
	case inGroup(name, proxyNames, baseNames):
		// A proxy's password is needed to reach the model at all.
		return true
	case name == "GIT_CONFIG_COUNT":
		// git refuses to run with a count whose keys and values are missing.
		return false
	case isHarmless(value) && !soundsSecret(name):
		return true
	case holdsLogin(value):
		return false
	case inGroup(name, terminalNames, tlsNames, desktopNames, sshAndGitNames, toolchainNames, cloudNames, selectorNames):
		return true
	default:
		fitsAPattern := inFamily(name) || isLocation(name, value) || selects(name, value)
		return fitsAPattern && !soundsSecret(name)
	}
}

// Steers reports whether a program that lacks the variable may do something else
// than the user has set up: take another route, account, registry or database,
// or act for real in place of a rehearsal. It errs towards yes, except for what
// looks like a bare token, without which a program is merely refused.
func Steers(name, value string) bool {
	switch {
	case inGroup(name, terminalNames, desktopNames, "SSH_AUTH_SOCK GPG_AGENT_INFO"):
		return false
	case isStandard(name, value), strings.Contains(value, "://"), strings.HasPrefix(name, "GIT_CONFIG_"):
		return true
	}
	// A path says where a setting is, and the word for it may well be "auth" or "key".
	namesPath := strings.HasPrefix(value, "/") || strings.HasPrefix(value, "~/") || strings.HasPrefix(value, "./")
	if isHarmless(value) || namesPath || strings.HasPrefix(value, "-") {
		return true
	}
	isTLSSetting := strings.Contains(name, "SSL") || strings.Contains(name, "TLS") || strings.Contains(name, "CACERT")
	return !soundsSecret(name) && (isTLSSetting || hasWord(name, "PROXY SOCKS HOST ENDPOINT URL ADDR CA CERT CONFIG REGISTRY OPTS OPTIONS FLAGS PRELOAD"))
}

// hasWord reports whether one of the space-separated words stands in name between underscores.
func hasWord(name, words string) bool {
	parts := strings.Split(strings.ToUpper(name), "_")
	return slices.ContainsFunc(strings.Fields(words), func(word string) bool { return slices.Contains(parts, word) })
}

// selects recognises RACK_ENV, ASDF_NODEJS_VERSION, DB_HOST and the endless rest,
// by both their name and their value.
func selects(name, value string) bool {
	if name == "BASH_ENV" || (name == "ENV" && strings.ContainsAny(value, "/.")) {
		return false // these name a script that every shell runs
	}
	last := name[strings.LastIndex(name, "_")+1:]
	endsAsSelector := hasWord(last, `ENV ENVIRONMENT STAGE PROFILE PROFILES VERSION TOOLCHAIN REGION ZONE NAMESPACE CONTEXT
		WORKSPACE STACK PROJECT CLUSTER HOST HOSTNAME ADDR ENDPOINT DATABASE MODE LEVEL`)
	namesEndpoint := strings.Contains(name, "ENDPOINT_URL") || strings.HasSuffix(name, "_BASE_URL")
	if last == "CONTEXT" {
		value = strings.Replace(value, "@", "", 1) // kubectl's user@cluster
	}
	// These marks set off a login or a connection string's settings, as in scott/tiger@prod.
	hasLoginMarks := strings.ContainsAny(value, "@?;=!")
	isSelectorsName := endsAsSelector || namesEndpoint
	return isSelectorsName && isPlain(value) && !hasLoginMarks
}

func inFamily(name string) bool {
	return slices.ContainsFunc([]string{
		"LC_", "XDG_", "LESS_TERMCAP_", "WEZTERM_", "ALACRITTY_", "GHOSTTY_", "KONSOLE_", "GNOME_TERMINAL_",
	}, func(prefix string) bool { return strings.HasPrefix(name, prefix) })
}

// isLocation recognises JAVA_HOME, PYENV_ROOT, NVM_DIR and the endless rest,
// by both their name and their value.
func isLocation(name, value string) bool {
	return strings.HasPrefix(value, "/") && slices.ContainsFunc([]string{
		"_HOME", "_ROOT", "_DIR", "_PATH", "_PREFIX", "_CACHE",
	}, func(suffix string) bool { return strings.HasSuffix(name, suffix) })
}

// soundsSecret keeps a family, a suffix or a short value from admitting a secret.
// People put tokens in LC_* variables, for one, because ssh forwards those.
func soundsSecret(name string) bool {
	upper := strings.ToUpper(name)
	for _, harmless := range []string{"VALKEY", "KEYCLOAK", "KEYBOARD", "MONKEY", "BYPASS", "COMPASS", "PASSENGER", "TOKENIZER"} {
		upper = strings.ReplaceAll(upper, harmless, "_")
	}
	return hasWord(name, "PAT PWD PW DSN JWT PIN PINCODE OTP TOTP MFA 2FA CVV CVC SALT") || slices.ContainsFunc([]string{
		"TOKEN", "SECRET", "PASS", "KEY", "CRED", "AUTH", "COOKIE", "PRIVATE", "WEBHOOK",
	}, func(word string) bool { return strings.Contains(upper, word) })
}

// holdsLogin reports whether value has a URL with a password or a token before
// its host, as a private package index often does. ssh://user@host has neither.
func holdsLogin(value string) bool {
	for {
		before, rest, ok := strings.Cut(value, "://")
		if !ok {
			return false
		}
		host := rest
		if end := strings.IndexAny(rest, "/ "); end >= 0 {
			host = rest[:end]
		}
		if login, _, ok := strings.Cut(host, "@"); ok && (strings.Contains(login, ":") || !strings.HasSuffix(before, "ssh")) {
			return true
		}
		value = rest
	}
}

const (
	// maxDigits is the length of a port. Six digits may be a one-time code.
	maxDigits = 5
	// A longer run of letters may be a key, and so may a longer mix of letters and digits.
	maxWord      = 20
	maxMixedWord = 8
	maxPlain     = 200
)

// isHarmless reports whether a value has no room for a secret: it is empty, a
// boolean, a short number, or addresses on this machine.
func isHarmless(value string) bool {
	switch strings.ToLower(value) {
	case "", "true", "false", "yes", "no", "t", "f", "y", "n", "on", "off", "enabled", "disabled", "always", "never", "auto":
		return true
	}
	if isShortNumber(value) {
		return true
	}
	for address := range strings.SplitSeq(value, ",") {
		if !isLocal(address) {
			return false
		}
	}
	return true
}

func isShortNumber(value string) bool {
	digits := strings.Replace(strings.TrimPrefix(value, "-"), ".", "", 1)
	return digits != "" && len(digits) <= maxDigits && strings.Trim(digits, "0123456789") == ""
}

// isLocal reports whether address is a loopback host, with or without a port, or
// a URL of this machine in which nothing could be a password.
func isLocal(address string) bool {
	if isLoopback(address) {
		return true
	}
	address = strings.TrimPrefix(address, "jdbc:")
	isURL := strings.Contains(address, "://")
	if !isURL {
		address = "//" + address
	}
	u, err := url.Parse(address)
	if err != nil || !isPlain(address) || !hasOnlyPlainSettings(u) {
		return false
	}
	// The user of an SQL database is a name. That of anything else may be a token.
	_, hasPassword := u.User.Password()
	userIsAName := isURL && isSQL(u.Scheme)
	if hasPassword || (u.User != nil && !userIsAName) {
		return false
	}
	// sqlite:///dev.db and postgres:///dev have no host.
	return isLoopback(u.Hostname()) || (isURL && u.Host == "")
}

func isSQL(scheme string) bool {
	return strings.HasPrefix(scheme, "postgres") || strings.HasPrefix(scheme, "mysql") || strings.HasPrefix(scheme, "mariadb")
}

// hasOnlyPlainSettings reports whether all that follows a URL's host is a path, and
// settings that are known to be no secret or have no room for one.
func hasOnlyPlainSettings(u *url.URL) bool {
	if strings.ContainsAny(u.Host+u.Path, "@;=") || u.Fragment != "" {
		return false
	}
	for setting := range strings.FieldsFuncSeq(u.RawQuery, func(r rune) bool { return r == '&' || r == ';' }) {
		name, value, _ := strings.Cut(setting, "=")
		known := hasWord(name, "SSLMODE SCHEMA CHARSET ENCODING TIMEZONE USER HOST MODE")
		isSwitch := slices.Contains([]string{"0", "1", "true", "false"}, value)
		if soundsSecret(name) || (!known && !isSwitch) {
			return false
		}
	}
	return true
}

func isLoopback(host string) bool {
	if addr, err := netip.ParseAddr(host); err == nil {
		return addr.Zone() == "" && (addr.IsLoopback() || addr.IsUnspecified())
	}
	return host == "localhost" || (strings.HasSuffix(host, ".localhost") && isPlain(host))
}

// isPlain reports whether a value is a few words, as names and hosts are, with
// none that looks like a key and no setting such as password=x.
func isPlain(value string) bool {
	if len(value) > maxPlain || strings.ContainsFunc(value, unicode.IsSpace) {
		return false
	}
	if at := strings.LastIndex(value, "="); at >= 0 && soundsSecret(value[:at]) {
		return false
	}
	isSeparator := func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) }
	for word := range strings.FieldsFuncSeq(value, isSeparator) {
		mixed := strings.ContainsFunc(strings.TrimRight(word, "0123456789"), unicode.IsDigit)
		if len(word) > maxWord || (mixed && len(word) > maxMixedWord) {
			return false
		}
	}
	return true
}
