package preflight

import (
	"cmp"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/agentrun/agentrun/envwhitelist"
	"github.com/agentrun/agentrun/internal/disk"
	"github.com/agentrun/agentrun/internal/environ"
)

// The bounds on the search for a project's .env files.
const (
	maxDotenvSize    = 1 << 20
	maxDotenvDepth   = 5
	maxDotenvEntries = 20_000
)

// standIns returns pairs for those withheld variables whose absence would send a program to another target.
func (r variableRules) standIns(withheld []string, place Place) (pairs []string) {
	// The agent would take a stand-in for its own key, in place of its login.
	withheld = slices.DeleteFunc(slices.Clone(withheld), func(name string) bool { return environ.MatchesAny(r.user.Needed, name) })
	if len(withheld) == 0 {
		return nil
	}
	setElsewhere := append(dotenvNames(place), r.storedLogins()...)
	for _, name := range withheld {
		value := environ.Get(r.env, name)
		if envwhitelist.ChoosesTarget(name, value) || slices.Contains(setElsewhere, name) {
			pairs = append(pairs, name+"="+envwhitelist.StandIn(name, value))
		}
	}
	return pairs
}

// storedLogins names the tokens of a forge whose tool has a login to fall back on. With none, it is better off with no token.
func (r variableRules) storedLogins() (names []string) {
	getenv := environ.Getter(r.env)
	config := cmp.Or(getenv("XDG_CONFIG_HOME"), filepath.Join(getenv("HOME"), ".config"))
	if disk.Exists(filepath.Join(cmp.Or(getenv("GH_CONFIG_DIR"), filepath.Join(config, "gh")), "hosts.yml")) {
		names = append(names, "GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN", "GITHUB_ENTERPRISE_TOKEN")
	}
	if disk.Exists(filepath.Join(config, "glab-cli", "config.yml")) {
		names = append(names, "GITLAB_TOKEN", "GITLAB_ACCESS_TOKEN")
	}
	return names
}

// dotenvNames returns the variables that the project's .env files set. Those nearest to the working directory are found first.
func dotenvNames(place Place) (names []string) {
	assignment := regexp.MustCompile(`(?m)(?:^|\r)[ \t]*(?:export[ \t]+)?([A-Za-z_][\w.]*)[ \t]*[=:]`)
	// Outside a repository, the folders below may be anyone's projects.
	isProject := disk.Exists(filepath.Join(place.Workspace, ".git"))
	for _, root := range slices.Compact([]string{place.Dir, place.Workspace}) {
		disk.Walker{Limit: maxDotenvEntries}.Walk(root, func(entry disk.Entry) (enter bool) {
			name := entry.Name()
			if strings.HasPrefix(name, ".env") || strings.HasSuffix(name, ".env") {
				for _, match := range assignment.FindAllStringSubmatch(readDotenv(entry.Path), -1) {
					names = append(names, match[1])
				}
			}
			isOthers := strings.HasPrefix(name, ".") || slices.Contains([]string{"node_modules", "vendor", "target", "venv"}, name)
			isNear := entry.Depth < 2 || (isProject && entry.Depth < maxDotenvDepth)
			return entry.IsDir() && isNear && !isOthers
		})
	}
	return names
}

// readDotenv returns "" for what is no regular file, such as the pipe that a password manager puts there.
func readDotenv(path string) string {
	data, _ := disk.ReadLimited(path, maxDotenvSize)
	text, _, _ := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return string(text)
}
