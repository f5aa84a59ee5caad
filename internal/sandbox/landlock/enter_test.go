package landlock

import (
	"reflect"
	"strings"
	"testing"
)

func FuzzArgs(f *testing.F) {
	f.Add("landlock=9\x00read=/a=b\x00port=1\x00close-tcp\x00filter\x00--\x00/bin/x\x00x\x00--")
	f.Fuzz(func(t *testing.T, line string) {
		s, err := parseArgs(strings.Split(line, "\x00"))
		if err != nil {
			return
		}
		if again, err := parseArgs(s.Args()); err != nil || !reflect.DeepEqual(s, again) {
			t.Errorf("%+v became %+v, %v", s, again, err)
		}
	})
}
