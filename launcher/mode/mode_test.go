package mode

import "testing"

func TestParse(t *testing.T) {
	for text, want := range map[string]Guard{"": GuardBlock, "audit": GuardAudit, "Audit": ""} {
		if got, err := Parse[Guard]("guard", text); got != want || (err == nil) != (want != "") {
			t.Errorf("%q gives %q, %v", text, got, err)
		}
	}
}

func TestStricter(t *testing.T) {
	for _, c := range [][3]Guard{{GuardAudit, GuardStrict, GuardStrict}, {GuardBlock, GuardOff, GuardBlock}, {"", GuardAudit, GuardAudit}, {"", "unknown", GuardOff}} {
		if got := Stricter(c[0], c[1]); got != c[2] {
			t.Errorf("of %q and %q: %q", c[0], c[1], got)
		}
	}
}
