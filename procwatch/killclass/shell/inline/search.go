package inline

import (
	"slices"
	"strings"
)

// searchCommand returns the shell command that finds the same processes as a program that goes through
// all of them and compares their names with strings; "" if its conditions are of another kind.
func (s *scanner) searchCommand() string {
	has := func(list string) bool {
		return slices.ContainsFunc(s.tokens, func(t token) bool { return t.isAny(list) })
	}
	var wanted, spared []string
	for i, t := range s.tokens {
		pattern := " -e '" + strings.ReplaceAll(t.text, "'", `'\''`) + "'"
		before := s.token(i - 1)
		isArgument := before.is("(") && s.token(i-2).isAny("startswith endswith")
		switch {
		case t.is("not") && !s.token(i+1).is("in"):
			return ""
		case t.kind != literal || t.text == "__main__":
		case s.token(i + 1).is("not"), before.is("!="):
			spared = append(spared, pattern)
		case s.token(i + 1).is("in"), before.is("=="), isArgument:
			wanted = append(wanted, pattern)
		}
	}
	isMixed := has("and") && has("or") && len(wanted) > 1
	hasOtherConditions := has("continue else elif pid connections net_connections username") || (has("if") && wanted == nil)
	if isMixed || hasOtherConditions {
		return ""
	}
	command := "ps -eo pid=,comm="
	if slices.ContainsFunc(s.tokens, func(t token) bool { return t.text == "cmdline" }) {
		command += ",args="
	}
	if has("or") {
		wanted = []string{strings.Join(wanted, "")}
	}
	for _, patterns := range wanted {
		command += " | grep -iF" + patterns
	}
	for _, pattern := range spared {
		command += " | grep -vF" + pattern
	}
	return command + " | awk '{print $1}'"
}
