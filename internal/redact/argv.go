package redact

import "strings"

// Argv masks secrets, also one that only the flag before it gives away.
func Argv(argv []string) []string {
	masked := make([]string, len(argv))
	for i, arg := range argv {
		masked[i] = String(arg)
		if i > 0 && strings.HasPrefix(argv[i-1], "-") {
			if value, ok := strings.CutPrefix(String(argv[i-1]+" "+masked[i]), argv[i-1]+" "); ok {
				masked[i] = value
			}
		}
	}
	return masked
}
