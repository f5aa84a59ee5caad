package mode

import "testing"

func TestStricter(t *testing.T) {
	for _, c := range [][3]Guard{{GuardAudit, GuardStrict, GuardStrict}, {GuardBlock, GuardOff, GuardBlock}, {"", GuardAudit, GuardAudit}, {"", "unknown", GuardOff}} {
		if got := Stricter(c[0], c[1]); got != c[2] {
			t.Errorf("of %q and %q: %q", c[0], c[1], got)
		}
	}
}
