package envwhitelist

import (
	"slices"
	"strings"

	"github.com/agentrun/agentrun/internal/redact"
)

// isStandard reports whether a variable is known, by its name and its value, to
// hold no secret.
func isStandard(name, value string) bool {
	switch {
	case inGroup(name, proxyNames, baseNames):
		// A proxy's password is needed to reach the model at all.
		return true
	case value == "":
		return true
	case holdsLogin(value):
		return false
	case (isBoolean(value) || isPlainURL(value)) && !soundsSecret(withoutTopics(name)):
		return true
	case strings.HasPrefix(name, "GIT_CONFIG_KEY_"): // the name of a setting
		return true
	case isHarmless(name, value) && !soundsSecret(name):
		return true
	case isSetting(name):
		return !holdsKey(value)
	default:
		fitsAPattern := inFamily(name) || isLocation(name, value) || selects(name, value)
		return fitsAPattern && !soundsSecret(name)
	}
}

// isSetting reports whether name is a known setting of the terminal or of a tool, whose value may have any form.
func isSetting(name string) bool {
	return inGroup(name, terminalNames, tlsNames, desktopNames, sshAndGitNames, toolchainNames, cloudNames, selectorNames)
}

// holdsKey reports whether a setting, such as a tool's flags, has a secret in it that is more than
// a plain word. Plain words are spared for the sake of flags such as PasswordAuthentication=no.
func holdsKey(value string) bool {
	masked := redact.String(value)
	if masked == value {
		return false
	}
	parts := strings.FieldsFunc(value, func(r rune) bool { return strings.ContainsRune(` ="'`, r) })
	return slices.ContainsFunc(parts, func(part string) bool { return !strings.Contains(masked, part) && !isHarmless("", part) })
}

// Steers reports whether a program that lacks the variable may do something else
// than the user has set up: take another route, account, registry or database,
// or act for real in place of a rehearsal. It errs towards yes, except for what
// looks like a bare token, without which a program is merely refused.
func Steers(name, value string) bool {
	switch {
	case inGroup(name, terminalNames, desktopNames, "SSH_AUTH_SOCK GPG_AGENT_INFO"):
		return false
	case isStandard(name, value), isSetting(name), strings.Contains(value, "://"), strings.HasPrefix(name, "GIT_CONFIG_"):
		return true
	}
	// A path says where a setting is, and the word for it may well be "auth" or "key".
	namesPath := strings.HasPrefix(value, "/") || strings.HasPrefix(value, "~/") || strings.HasPrefix(value, "./")
	if isSwitch(value) || namesPath || strings.HasPrefix(value, "-") {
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
// whose values may be ids that no other name could pass with.
func selects(name, value string) bool {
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
	return isSelectorsName && isShortName(value) && !hasLoginMarks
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

// withoutTopics takes out of a name the words that may only say what it is about, as in SKIP_AUTH and NEXTAUTH_URL.
func withoutTopics(name string) string {
	return strings.NewReplacer("AUTH", "_", "DSN", "_", "LOGIN", "_").Replace(strings.ToUpper(name))
}

// secretWords make a name sound secret when they stand between underscores.
const secretWords = `PAT PSW DSN JWT PIN PINCODE OTP TOTP MFA 2FA CVV CVC SALT PEPPER PSK HMAC BEARER SIGNATURE SK SAS HOOK LOGIN
	COMMUNITY ANSWER RECOVERY UNLOCK`

// soundsSecret keeps a family, a suffix or a plain value from admitting a secret: a person may choose any word as a password.
// People put tokens in LC_* variables, for one, because ssh forwards those.
func soundsSecret(name string) bool {
	upper := strings.ToUpper(name)
	for _, harmless := range []string{"VALKEY", "KEYCLOAK", "KEYBOARD", "MONKEY", "BYPASS", "COMPASS", "PASSENGER", "TOKENIZER", "KEYSPACE", "MAX_TOKENS", "AUTHOR_"} {
		upper = strings.ReplaceAll(upper, harmless, "_")
	}
	endsAsPassword := func(word string) bool { return strings.HasSuffix(strings.TrimRight(word, "0123456789"), "PW") }
	return hasWord(name, secretWords) || slices.ContainsFunc(wordsOf(upper), endsAsPassword) || slices.ContainsFunc([]string{
		"TOKEN", "SECRET", "PASS", "KEY", "CRED", "AUTH", "COOKIE", "PRIVATE", "WEBHOOK", "PHRASE", "MNEMONIC", "PSWD", "PWD", "LICENSE", "LICENCE",
	}, func(word string) bool { return strings.Contains(upper, word) })
}
