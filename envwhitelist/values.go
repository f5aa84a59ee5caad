package envwhitelist

import (
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"unicode"
)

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
