package getopt

import (
	"slices"
	"strings"
	"testing"
)

func FuzzLeading(f *testing.F) {
	f.Add("-vs KILL --time=3 -- -x y")
	f.Add("--sig 9 -v-")
	f.Fuzz(func(t *testing.T, line string) {
		const spec = "v|verbose s|signal= timeout="
		args := strings.Split(line, " ")
		operands := Leading(args, spec).Operands
		if len(operands) > len(args) || !slices.Equal(operands, args[len(args)-len(operands):]) {
			t.Errorf("the operands of %q are not its end: %q", args, operands)
		}
		for _, operand := range slices.Concat(Parse(args, spec).Operands, Shell("bash", args).Operands) {
			if !slices.Contains(args, operand) {
				t.Errorf("%q gave the operand %q", args, operand)
			}
		}
	})
}
