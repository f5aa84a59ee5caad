package preflight

import (
	"strings"
	"testing"
)

func TestObstacles(t *testing.T) {
	host := map[string]string{
		"/proc/self/status": "NoNewPrivs:\t0\nSeccomp:\t0\nSeccomp_filters:\t2", "/proc/self/uid_map": "0          0 4294967295",
		"/proc/self/attr/apparmor/current": "unconfined", "/proc/sys/user/max_user_namespaces": "63000",
	}
	for _, c := range []struct{ file, text, want string }{
		{"", "", ""},
		{"/proc/self/status", "NoNewPrivs:\t0\nSeccomp:\t2", "seccomp"},
		{"/proc/self/uid_map", "0 1000 1", "user namespace"},
		{"/proc/self/attr/apparmor/current", "docker-default (enforce)", "docker-default"},
		{"/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1", "apparmor_restrict"},
		{"/proc/self/mountinfo", "9 8 0:5 /sys /proc/sys ro,nosuid - proc proc rw", "masked"},
	} {
		got := obstacles(func(path string) string {
			if path == c.file {
				return c.text
			}
			return host[path]
		})
		if len(got) != min(len(c.want), 1) || !strings.Contains(strings.Join(got, ""), c.want) {
			t.Errorf("%s: want %q, got %q", c.file, c.want, got)
		}
	}
}
