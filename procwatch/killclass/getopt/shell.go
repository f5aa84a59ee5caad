package getopt

import (
	"slices"
	"strings"
)

// Shell reads the arguments of the shell called name. They end at a script's
// name, so a -c after that is the script's. +x is reported as x, but +n, which
// undoes -n, is not reported as n.
func Shell(name string, args []string) Parsed {
	dashed := slices.Clone(args)
	for i, arg := range dashed {
		if len(arg) > 1 && arg[0] == '+' {
			dashed[i] = "-" + strings.ReplaceAll(arg[1:], "n", "e")
		}
	}
	spec := "o> O> rcfile= init-file="
	switch name {
	case "ksh", "mksh":
		spec = "o="
	case "zsh":
		spec = "o= emulate="
	case "fish":
		spec = "C|init-command= d|debug= f|features= o|debug-output= p|profile= profile-startup="
	}
	parsed := Leading(dashed, spec+" c|command")
	parsed.Operands = args[len(args)-len(parsed.Operands):] // in which a + is no dash
	return parsed
}

// IsShell reports whether name is that of a shell.
func IsShell(name string) bool {
	return slices.Contains([]string{"sh", "bash", "dash", "zsh", "ksh", "mksh", "ash", "fish", "csh", "tcsh", "rbash"}, name)
}
