package redact

import (
	"slices"
	"strings"
)

// secrecy is what a name says about its value.
type secrecy int

const (
	public   secrecy = iota
	doubtful         // a secret if it looks like one: key=len is not, key=AbC…xyz is
	secret
)

func hasSuffixFold(s, suffix string) bool {
	return len(s) >= len(suffix) && s[len(s)-1]|0x20 == suffix[len(suffix)-1] && strings.EqualFold(s[len(s)-len(suffix):], suffix)
}

func oneOf(s string, words ...string) bool {
	return slices.ContainsFunc(words, func(w string) bool { return len(s) == len(w) && strings.EqualFold(s, w) })
}

// lastPart splits the final word off a name in snake, kebab or camel case.
func lastPart(name string) (rest, part string) {
	end := len(name)
	for end > 0 && !isLower(name[end-1]) && !isUpper(name[end-1]) {
		end--
	}
	start := end
	for start > 0 && isLower(name[start-1]) {
		start--
	}
	if start < end && start > 0 && isUpper(name[start-1]) {
		start--
	} else if start == end {
		for start > 0 && isUpper(name[start-1]) {
			start--
		}
	}
	return name[:start], name[start:end]
}

func isSecretWord(part string) bool {
	return slices.ContainsFunc([]string{
		"token", "secret", "password", "passwd", "passphrase", "passcode", "credential", "credentials", "authorization",
		"apikey", "accesskey", "secretkey", "privatekey", "authkey", "cookie", "sshpass", "storepass", "keypass",
	}, func(w string) bool { return hasSuffixFold(part, w) }) || oneOf(part, "pass", "pwd", "pw", "pat", "creds", "jwt", "dsn", "bearer", "passin", "passout")
}

func isDoubtfulWord(part string) bool {
	return oneOf(part, "key", "keys", "auth", "sig", "signature", "secrets", "tokens", "salt", "webhook")
}

// endsSecret reports whether the last word of name speaks of a secret.
func endsSecret(name string) bool {
	_, part := lastPart(name)
	return isSecretWord(part) || isDoubtfulWord(part)
}

func secrecyOf(name string) secrecy {
	rest, last := lastPart(name)
	switch {
	case name == "PWD", oneOf(last, "file", "path", "dir", "stdin", "name", "type", "helper", "sock", "limit", "length"):
		return public
	case isSecretWord(last):
		return secret
	case oneOf(last, "key", "auth") && strings.Trim(rest, "-") != "":
		return secret
	}
	level := public
	for part := last; part != ""; rest, part = lastPart(rest) {
		if isSecretWord(part) {
			return secret
		}
		if isDoubtfulWord(part) {
			level = doubtful
		}
	}
	return level
}

// isScheme recognises the word before the credentials in an Authorization header.
func isScheme(s string) bool {
	return oneOf(s, "bearer", "basic", "token", "digest", "negotiate", "ntlm", "apikey", "bot", "oauth")
}

// isLoginFlag recognises the flags that take user:password.
func isLoginFlag(name string) bool { return name == "--user" || name == "--proxy-user" }

func isMySQL(program string) bool {
	return strings.HasPrefix(program, "mysql") || strings.HasPrefix(program, "mariadb")
}

// shortFlags returns the one-letter flags that give program a secret.
// "login" stands for docker login, az login and their like.
func shortFlags(program string) string {
	switch program {
	case "curl":
		return "uUbE"
	case "sshpass", "login", "mongo", "mongosh", "mongodump", "mongorestore":
		return "p"
	case "redis-cli":
		return "a"
	case "sqlcmd", "zip", "unzip":
		return "P"
	case "smbclient", "ldapsearch":
		return "w"
	}
	if isMySQL(program) {
		return "p"
	}
	if isHTTPie(program) {
		return "a"
	}
	return ""
}

func isHTTPie(program string) bool { return program == "http" || program == "xh" }

// secretFlagIn returns the place of one of program's shortFlags in a word of one-letter flags; 0 if it has none.
func secretFlagIn(word, program string) int {
	const curlsToggles = "aBfgGiIjJkLlNnOpqRsSvZ012346"
	flags := shortFlags(program)
	isCluster := len(word) >= 2 && word[0] == '-' && word[1] != '-'
	if flags == "" || !isCluster {
		return 0
	}
	at := 1
	if program == "curl" {
		at = skip(word[:len(word)-1], at, func(c byte) bool { return isOneOf(c, curlsToggles) })
	} else if !isOneOf(word[at], flags+"uh") && len(word) <= len("-abcP") {
		at = len(word) - 1 // after -u and -h comes a user or a host
	}
	if !isOneOf(word[at], flags) {
		return 0
	}
	return at
}

// topic is a set of kinds of command in which ordinary words introduce secrets.
type topic int

const (
	noTopic      topic = 0
	secretStore  topic = 1 << iota // gh secret set NAME --body VALUE
	sqlAccount                     // alter role a with password 'VALUE'
	barePassword                   // machine h login a password VALUE
	sqlLogin                       // CREATE USER a IDENTIFIED BY 'VALUE'
)

func topicOf(word string) topic {
	switch {
	case oneOf(word, "secret", "secrets", "secretsmanager", "put-parameter"):
		return secretStore
	case word == "machine", word == "mysqladmin":
		return barePassword
	case oneOf(word, "user", "role", "login", "psql") || isMySQL(word):
		return sqlAccount
	case oneOf(word, "identified"):
		return sqlAccount | sqlLogin
	}
	return noTopic
}

func isValueFlag(name string) bool {
	return oneOf(name, "--body", "-b", "--value", "--secret-string", "--secret-binary", "--from-literal", "--data")
}

// keyShape finds a well-known kind of key that starts with the name s[from:to].
func keyShape(s string, from, to int) span {
	name := s[from:to]
	switch name {
	case "-----BEGIN":
		return privateKey(s, to)
	case "hooks.slack.com", "discord.com", "discordapp.com":
		for _, path := range []string{"/services/", "/api/webhooks/"} {
			if strings.HasPrefix(s[to:], path) {
				return span{to + len(path), skip(s, to, func(c byte) bool { return isNameByte(c) || c == '/' })}
			}
		}
	}
	// A key may be glued to a flag, a file's name or an escape such as \n.
	for i := 0; i+minKey < len(name); i++ {
		startsWord := i == 0 || !isAlnum(name[i-1])
		followsFlag := i == 2 && name[0] == '-'
		followsEscape := i == 1 && strings.HasSuffix(s[:from], `\`)
		mayStartKey := startsWord || followsFlag || followsEscape
		if mayStartKey && isKey(name[i:]) {
			return span{from + i, from + len(strings.TrimRight(name, "."))}
		}
	}
	return span{}
}

func isKey(s string) bool {
	s = s[:min(len(s), 64)]
	if strings.HasPrefix(s, "AKIA") || strings.HasPrefix(s, "ASIA") {
		return skip(s, 0, func(c byte) bool { return isUpper(c) || isDigit(c) }) == 20
	}
	for _, prefix := range []string{
		"sk-ant-", "sk-proj-", "sk_live_", "sk_test_", "rk_live_", "whsec_", "ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_",
		"glpat-", "glrt-", "xoxb-", "xoxp-", "xoxa-", "xoxs-", "xoxr-", "xapp-", "AIza", "ya29.", "GOCSPX-", "eyJ", "pypi-Ag",
		"dckr_pat_", "dop_v1_", "shpat_", "lin_api_", "hvs.", "tskey-", "AGE-SECRET-KEY-",
	} {
		if s[0] == prefix[0] && strings.HasPrefix(s, prefix) {
			return len(s) >= 20
		}
	}
	// These also start ordinary names, such as npm_config_registry, so an unbroken run must follow.
	for _, prefix := range []string{"sk-", "sk-or-v1-", "sk-svcacct-", "sk-admin-", "npm_", "hf_", "gsk_", "xai-", "SG."} {
		if rest, ok := strings.CutPrefix(s, prefix); ok && (skip(rest, 0, isAlnum) >= 20 || len(prefix) > 4) {
			return true
		}
	}
	return false
}

// privateKey returns the body of the PEM block whose label starts at s[from], if that is a private key.
func privateKey(s string, from int) span {
	label, _, ok := strings.Cut(s[from:min(len(s), from+64)], "-----")
	if !ok || !strings.Contains(label, "PRIVATE KEY") {
		return span{}
	}
	from += len(label) + len("-----")
	if n := strings.Index(s[from:], "-----END"); n >= 0 {
		return span{from, from + n}
	}
	return span{from, len(s)}
}
