package envwhitelist

import (
	"math/bits"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"unicode"
)

const (
	// maxDigits is the length of a port. Six digits may be a one-time code.
	maxDigits = 5
	// maxWord is the longest run of letters that is taken for a word, and maxAbbreviation the longest that need not look like one.
	maxWord         = 20
	maxAbbreviation = 4
	// maxWords is how many words a value may have outside its paths and hosts. A wallet's recovery phrase has twelve.
	maxWords = 10
	maxValue = 4096
)

// commonPairs has, for each letter, those that often follow it in English and in the names of software.
const commonPairs = `a:bcdfgiklmnprstuvwxyz b:aeilorsuy c:acehiklmorstuy d:abdegilmnorsuvy e:abcdefgilmnopqrstuvwxy f:aefilorstu
	g:aeghilmnorsu h:aeimortuy i:abcdefgklmnoprstvxz j:aeosu k:aeisu l:adeilmopstuvy m:abeilmopsuy n:acdefgiklnopstuvxy
	o:abcdfgijklmnoprstuvwxy p:aehiloprstuy q:lu r:abcdefgiklmnoprstuvy s:acehiklmopqstuwy t:acefghilmoprstuwy
	u:abcdefgilmnprstx v:aeio w:aehinors x:aceipt y:aelmnopst z:aeiou`

// isHarmless reports whether a value can hold no credential: it is made of paths, plain URLs and a few plain words.
func isHarmless(name, value string) bool {
	if len(value) > maxValue || strings.ContainsFunc(value, unicode.IsControl) {
		return false
	}
	if isPath(value) {
		return true
	}
	var prose []string
	for _, part := range strings.FieldsFunc(value, func(r rune) bool { return r == ' ' || r == ',' }) {
		isPlace := isPlainURL(part) || isPath(part) || isHost(part)
		if !isPlace && !isGitRemote(part) && !isJavaOption(part) {
			prose = append(prose, part)
		}
	}
	text := strings.Join(prose, " ")
	// These set off a login, as in scott/tiger@prod, or are what people put in passwords.
	hasMarks := strings.ContainsAny(text, "!#$&?^;\\") || (strings.Contains(text, "@") && !isMailAddress(text))
	namesASecret := strings.ContainsAny(text, "=: ") && soundsSecret(strings.Join(wordsOf(text), "_"))
	isShapedAsPassword := hasMarks || hasLogin(name, prose) || isWordAndDigits(name, text)
	if namesASecret || isShapedAsPassword {
		return false
	}
	return len(wordsOf(text)) <= maxWords && areWords(text)
}

// isSwitch reports whether a value is empty, a boolean or a short number.
func isSwitch(value string) bool {
	return value == "" || isShortNumber(value) || isBoolean(value)
}

func isBoolean(value string) bool {
	return inGroup(strings.ToLower(value), "0 1 true false yes no t f y n on off enabled disabled always never auto")
}

func isShortNumber(value string) bool {
	digits := strings.Replace(strings.TrimPrefix(value, "-"), ".", "", 1)
	return digits != "" && len(digits) <= maxDigits && isDigits(digits)
}

func isDigits(text string) bool { return strings.Trim(text, "0123456789") == "" }

func wordsOf(text string) []string {
	return strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) && !unicode.IsDigit(r) })
}

// areWords reports whether a person could have made up all of a text, with no part of it drawn at random.
func areWords(text string) bool {
	words := wordsOf(text)
	if slices.ContainsFunc(words, func(word string) bool { return len(word) > maxWord && !isDigits(word) }) {
		return false
	}
	odd := 0
	for _, word := range words {
		odd += oddness(word)
	}
	// Licence keys and app passwords come in groups of one length.
	isGrouped := len(words) >= 3 && len(words[0]) >= 4 && !slices.ContainsFunc(words, func(w string) bool { return len(w) != len(words[0]) })
	if isGrouped {
		return odd == 0 && !isDigits(strings.Join(words, ""))
	}
	return odd <= 2+len(words)/2 && !slices.ContainsFunc(words, isRandom)
}

// isRandom reports whether a run of letters and digits is too long or too odd for a word or an abbreviation.
func isRandom(word string) bool {
	switch {
	case len(word) <= maxAbbreviation:
		return false
	case isDigits(word):
		return len(word) > maxDigits && !isRound(word)
	}
	letters := strings.Trim(word, "0123456789")
	hasOddDigits := strings.ContainsFunc(letters, unicode.IsDigit) || len(word)-len(letters) > maxAbbreviation
	return hasOddDigits || len(word) > maxWord || oddness(letters) > 1
}

// isRound reports whether a number is one that people choose as a size: a digit and zeros, or a power of two.
func isRound(digits string) bool {
	number, err := strconv.ParseUint(digits, 10, 64)
	return len(strings.TrimRight(digits, "0")) <= 1 || (err == nil && bits.OnesCount64(number) == 1)
}

// oddness counts the places in a word where one character seldom follows the other.
func oddness(word string) (count int) {
	letters := []rune(word)
	for i := 1; i < len(letters); i++ {
		before := letters[i-1]
		now := letters[i]
		switch {
		case before > unicode.MaxASCII || now > unicode.MaxASCII: // no key has those
		case unicode.IsDigit(before) || unicode.IsDigit(now):
			if unicode.IsDigit(before) != unicode.IsDigit(now) {
				count++
			}
		case unicode.IsLower(before) && unicode.IsUpper(now):
			if !startsAWord(letters[i:]) {
				count++
			}
		case !isCommonPair(unicode.ToLower(before), unicode.ToLower(now)):
			count++
		}
	}
	return count
}

// startsAWord reports whether a capital is followed by small letters, as in camelCase.
func startsAWord(letters []rune) bool {
	return len(letters) > 2 && unicode.IsLower(letters[1]) && unicode.IsLower(letters[2])
}

func isCommonPair(first, second rune) bool {
	_, rest, _ := strings.Cut(commonPairs, string(first)+":")
	followers := rest[:len(rest)-len(strings.TrimLeftFunc(rest, unicode.IsLetter))]
	return strings.ContainsRune(followers, second)
}

// isWordAndDigits recognises the usual shape of a password that a person chose, such as hunter2. PYTHON=python3 is none.
func isWordAndDigits(name, text string) bool {
	word := strings.TrimRight(text, "0123456789")
	isOneWord := len(word) > maxAbbreviation && len(wordsOf(text)) == 1 && unicode.IsLetter(rune(word[0]))
	return isOneWord && word != text && !strings.Contains(strings.ToUpper(name), strings.ToUpper(word))
}

// hasLogin recognises a user with a password among the parts of a value: as a pair, as two options, or as Oracle's scott/tiger.
func hasLogin(name string, parts []string) bool {
	hasOption := func(option string) bool {
		return slices.ContainsFunc(parts, func(part string) bool { return strings.HasPrefix(strings.ToLower(part), option) })
	}
	isConnection := hasWord(name, "CONN CONNECT CONNECTION USERID") && strings.Contains(strings.Join(parts, ""), "/")
	hasPair := slices.ContainsFunc(parts, isUserAndPassword) && !hasWord(name, "DEBUG IMAGE") // app:server, node:alpine
	hasOptions := hasOption("-u") && hasOption("-p")
	return isConnection || hasPair || hasOptions
}

// isGitRemote recognises git@host:path.
func isGitRemote(text string) bool {
	rest, isGits := strings.CutPrefix(text, "git@")
	host, path, _ := strings.Cut(rest, ":")
	return isGits && isHost(host) && areWords(path)
}

// isJavaOption recognises -Xmx512m and -XX:+UseG1GC, whose words are not spelt as words are.
func isJavaOption(text string) bool {
	return strings.HasPrefix(text, "-X") && !strings.Contains(text, "=") && len(text) <= 2*maxWord
}

// isUserAndPassword recognises admin:letmein. What follows the colon of a port, a version or a module's object is no password.
func isUserAndPassword(text string) bool {
	user, password, found := strings.Cut(text, ":")
	isPair := found && user != "" && !strings.ContainsAny(user, "./ =")
	isKnownSuffix := !strings.ContainsFunc(password, unicode.IsLetter) || inGroup(password, "app main latest * memory:")
	return isPair && !isKnownSuffix && !strings.ContainsAny(password, ":/")
}

func isMailAddress(text string) bool {
	user, host, _ := strings.Cut(text, "@")
	return !strings.ContainsAny(user, ":/") && isHost(host)
}

// isPath reports whether a value is a file's path, or a list of those. In a folder that systems have, names may be
// random, as those of temporary files are. Elsewhere a slash may as well begin a key in base64, or a webhook's path.
func isPath(value string) bool {
	const usualFolders = `home Users root usr opt var tmp run etc srv mnt media nix gnu snap private Library Applications System Volumes
		bin sbin lib lib64 dev proc sys app data work workspace workspaces`
	if strings.ContainsAny(value, "=?@;") || strings.Contains(value, "://") || strings.Contains(value, " -") {
		return false
	}
	paths := strings.FieldsFunc(value, func(r rune) bool { return r == ':' })
	return len(paths) > 0 && !slices.ContainsFunc(paths, func(path string) bool {
		start, rest, _ := strings.Cut(path, "/")
		top, _, _ := strings.Cut(rest, "/")
		if start == "" {
			return !inGroup(top, usualFolders) && !areWords(path)
		}
		return !inGroup(start, "~ . ..")
	})
}

// isHost reports whether a text is an address or a name in the DNS, with or without a port. Such a name is public, however random.
func isHost(text string) bool {
	if host, port, found := strings.Cut(text, "]:"); found && isShortNumber(port) {
		text = strings.TrimPrefix(host, "[")
	} else if host, port, _ := strings.Cut(text, ":"); isShortNumber(port) {
		text = host
	}
	if address, err := netip.ParseAddr(text); err == nil {
		return address.Zone() == ""
	}
	const endings = "com net org io dev co app cloud ai sh test local internal localhost example lan de uk eu fr cn"
	labels := strings.Split(text, ".")
	hasOnlyItsCharacters := strings.Trim(text, "abcdefghijklmnopqrstuvwxyz0123456789-.") == ""
	isName := hasOnlyItsCharacters && len(labels) > 1
	return isName && !hasKeyAsLabel(text) && inGroup(labels[len(labels)-1], endings)
}

// hasKeyAsLabel reports whether a host's name has a part that is as long as a key. Some services give each customer such a name.
func hasKeyAsLabel(host string) bool {
	const shortestKey = 32
	return slices.ContainsFunc(wordsOf(host), func(word string) bool { return len(word) >= shortestKey })
}

// isPlainURL reports whether a text is a URL in which nothing could be a password or a token.
func isPlainURL(text string) bool {
	u, err := url.Parse(strings.TrimPrefix(text, "jdbc:"))
	if err != nil || !hasOnlyPlainSettings(u) {
		return false
	}
	if u.Opaque != "" { // file:./test.sqlite
		return inGroup(u.Scheme, "file sqlite sqlite3 h2") && (isPath(u.Opaque) || areWords(u.Opaque))
	}
	isHook := strings.Contains(u.Host+u.Path, "hook") // which anyone who has its address can call
	hasPlainPath := areWords(u.Path) || (u.Host == "" && isPath(u.Path))
	givesAccess := holdsLogin(text) || isHook || hasKeyAsLabel(u.Host)
	return strings.Contains(text, ":/") && hasPlainPath && !givesAccess
}

// hasOnlyPlainSettings reports whether all that follows a URL's host is a path, and
// settings that are known to be no secret or have no room for one.
func hasOnlyPlainSettings(u *url.URL) bool {
	const known = `SSLMODE SCHEMA CHARSET ENCODING TIMEZONE SERVERTIMEZONE USER HOST MODE CACHE TIMEOUT LIMIT POOL REGION DB DATABASE W
		REPLICASET AUTHSOURCE APPNAME APPLICATION SSL`
	if strings.ContainsAny(u.Host+u.Path+u.Opaque, "@;=") || u.Fragment != "" {
		return false
	}
	for setting := range strings.FieldsFuncSeq(u.RawQuery, func(r rune) bool { return r == '&' || r == ';' }) {
		name, value, _ := strings.Cut(setting, "=")
		isKnown := hasWord(name, known) && areWords(value)
		isOnOrOff := inGroup(value, "0 1 true false") && !soundsSecret(name)
		if !isKnown && !isOnOrOff {
			return false
		}
	}
	return true
}

// holdsLogin reports whether value has a URL with a password or a token before its host, as a private
// package index often does. The user of ssh or of an SQL database is a name. That of anything else may be a token.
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
		login, _, hasUser := strings.Cut(host, "@")
		takesAName := slices.ContainsFunc(wordsOf(before), func(word string) bool { return inGroup(word, "ssh postgres postgresql mysql mysql2 mariadb") })
		isName := takesAName && !strings.Contains(login, ":") && isShortName(login)
		// A slash in a password seems to end the host, and what comes before it is no port.
		_, port, hasColon := strings.Cut(host[strings.LastIndex(host, "]")+1:], ":")
		port, _, _ = strings.Cut(port, ",")
		isCutShort := hasColon && !isShortNumber(port) && strings.Contains(rest[len(host):], "@")
		if (hasUser && !isName) || isCutShort {
			return true
		}
		value = rest
	}
}

// isShortName reports whether a value could be the name or id of a host, a project or a
// version: none of its parts is long enough for a key.
func isShortName(value string) bool {
	const maxName = 200
	const maxMixed = 8
	if len(value) > maxName || strings.ContainsFunc(value, unicode.IsSpace) {
		return false
	}
	return !slices.ContainsFunc(wordsOf(value), func(word string) bool {
		isMixed := strings.ContainsFunc(strings.TrimRight(word, "0123456789"), unicode.IsDigit)
		return len(word) > maxWord || (isMixed && len(word) > maxMixed)
	})
}
