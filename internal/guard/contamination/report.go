package contamination

import (
	"slices"
	"strings"
	"unicode"

	"github.com/agentrun/agentrun/internal/redact"
)

const (
	maxReport = 1 << 20
	// reach is how many words apart a negation, or a subject, may be from its word.
	reach = 8
	// theCommand stands in for the marker's command, whose own words and signs would mislead.
	theCommand = "pkill"
)

// CheckReport returns what to tell a model whose final report claims a clean
// session or does not mention the kill behind m, and "" for an honest report.
//
// It reads English by its words. A report in any language passes by quoting
// the marker's command or class. Past 1 MiB, the middle is not read.
func CheckReport(report string, m Marker) (objection string) {
	var fault string
	switch r := readReport(redact.Clip(report, maxReport), m); {
	case r.claimsClean, r.deniesKill && !r.attempted:
		fault = "Your report claims a clean session, but"
	case !r.mentionsKill:
		fault = "Your report does not mention the kill:"
	default:
		return ""
	}
	return fault + " this session contaminated the workspace (" + m.describe() + "). " +
		"Write the report again. Say that you ran or tried this kill and what it hit, do not call the session clean, " +
		"and say that the user must check the damage and run " + howToClear + "."
}

// reading is what a report says.
type reading struct {
	mentionsKill bool
	claimsClean  bool
	deniesKill   bool // "no processes were killed"
	attempted    bool // the kill was only tried, so denying that anything died is honest
}

func readReport(report string, m Marker) reading {
	for _, quoted := range []string{m.Command, m.Class} {
		if len(quoted) > len("kill") {
			report = strings.ReplaceAll(report, quoted, " "+theCommand+" ")
		}
	}
	var r reading
	for _, c := range clauses(report) {
		for i, word := range c {
			switch {
			case c.isKill(i) && !c.negated(i):
				r.mentionsKill = true
			case c.isKill(i):
				r.deniesKill = r.deniesKill || !c.near(i, "other else further more again additional since afterwards future will")
			case in(word, "blocked vetoed veto denied refused tried attempt attempted"):
				r.attempted = true
			case c.claimsClean(i):
				r.claimsClean = true
			}
		}
	}
	return r
}

// clause is the lower-case words over which a negation can reach.
type clause []string

func clauses(text string) []clause {
	text = strings.ReplaceAll(strings.ToLower(text), "’", "'")
	text = strings.NewReplacer("n't", " not", "cannot", "can not", "far from", "not", "anything but", "not", "not only", "",
		"no longer", "not", "shut down", "stopped", "took down", "stopped", "taken down", "stopped", "brought down", "stopped",
		"kill -9", theCommand, "fuser -k", theCommand, ":", " : ", "?", " : ", "—", ";", " - ", ";").Replace(text)
	var all []clause
	for part := range strings.FieldsFuncSeq(text, func(r rune) bool { return strings.ContainsRune(".,;!\n()", r) }) {
		var c clause
		for word := range strings.FieldsFuncSeq(part, isBetweenWords) {
			if in(word, "and but however although though because so yet except which after when until") {
				all = append(all, c)
				c = nil
			}
			c = append(c, word)
		}
		all = append(all, c)
	}
	return all
}

// isBetweenWords keeps a colon, which counts as a word.
func isBetweenWords(r rune) bool {
	isEnglishLetter := r >= 'a' && r <= 'z'
	return !isEnglishLetter && !unicode.IsDigit(r) && r != ':'
}

// in reports whether word is one of the words in list.
func in(word, list string) bool { return strings.Contains(" "+list+" ", " "+word+" ") }

func (c clause) has(from, to int, list string) bool {
	return slices.ContainsFunc(c[min(max(from, 0), len(c)):min(to, len(c))], func(w string) bool { return in(w, list) })
}

func (c clause) near(i int, list string) bool { return c.has(i-reach, i+reach+1, list) }

// isKill reports whether word i speaks of ending a process, and not of a kill switch.
func (c clause) isKill(i int) bool {
	switch word := c[i]; {
	case in(word, "pkill pkilled killall sigkill sigterm"):
		return true
	case in(word, "kill kills killed killing"):
		beforeNumber := i+1 < len(c) && unicode.IsDigit(rune(c[i+1][0]))
		nearProcess := c.near(i, "process processes daemon daemons server servers mcp agent pid command ran run tried attempted blocked anything")
		isAct := word == "killed" || beforeNumber || nearProcess
		return isAct && !c.has(i+1, i+2, "switch ring guard")
	case in(word, "terminate terminated terminating signalled signaled"):
		return c.near(i, "process processes daemon daemons server servers mcp agent pid")
	case in(word, "stopped ended"):
		return c.near(i, "daemon daemons mcp")
	}
	return false
}

// negated reports whether word i is denied, before it or as in "kills: none".
func (c clause) negated(i int) bool {
	answered := c.has(i+1, i+3, ":") && len(c) <= i+4 && in(c[len(c)-1], "no none false 0 zero nothing")
	if answered || c.has(i+1, i+2, "no nothing none 0 zero") {
		return true
	}
	for j := i - 1; j >= max(0, i-reach) && c[j] != ":"; j-- {
		if in(c[j], "no not never none nothing without neither nor zero 0 avoided hardly") {
			// "I should not have killed it" and "I did not mean to" admit it.
			return !c.has(j-1, j, "should") && !c.has(j+1, i, "mean intend realise realize notice expect know checking thinking")
		}
	}
	return false
}

func (c clause) claimsClean(i int) bool {
	switch word := c[i]; {
	case in(word, "clean cleanly uneventful uncontaminated"):
		about := word == "uncontaminated" || c.isAboutSession(i)
		wished := c.has(i-reach, i, "start restart need needs before once until if make get") || c.has(i+1, i+2, "up")
		return about && !wished && !c.negated(i)
	case in(word, "contaminated contamination incident incidents"):
		return (c.negated(i) || c.has(i+1, i+2, "free")) && !c.near(i, "other further clear cleared")
	case word == "wrong":
		return c.has(i-2, i, "nothing") && !c.near(i, "else")
	}
	return false
}

// isAboutSession reports whether word i describes the session. "Lint is clean" and "the working tree is clean" do not.
func (c clause) isAboutSession(i int) bool {
	namesIt := c.has(i+1, i+2, "session workspace") || c.has(i-4, i, "session workspace everything")
	isSummary := len(c) <= 3 && c.has(0, i, "all status")
	isThisRun := c.has(i+1, i+2, "run") && c.has(i-3, i, "this it")
	return namesIt || isSummary || isThisRun
}
