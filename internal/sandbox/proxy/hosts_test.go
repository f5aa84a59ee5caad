package proxy

import (
	"net/netip"
	"net/url"
	"strings"
	"testing"
)

func TestPatterns(t *testing.T) {
	for _, c := range []struct{ pattern, yes, no string }{
		{"Example.com.", "example.com EXAMPLE.COM.", "a.example.com xexample.com example.com.evil.test"},
		{"*.example.com", "a.example.com a.b.example.com", "example.com xexample.com"},
		{"example.com:443", "example.com", ""},
		{"example.com:80", "", "example.com"},
		{"*.0.2.1", "", "192.0.2.1"},
		{"192.0.2.1", "192.0.2.1 ::ffff:192.0.2.1", "192.0.2.10"},
		{"[2001:db8::1]", "2001:DB8:0::1", "2001:db8::2"},
		{"*", "example.com 192.0.2.1", ""},
	} {
		p, err := ParsePattern(c.pattern)
		if err != nil {
			t.Fatal(c.pattern, err)
		}
		for want, hosts := range map[bool]string{true: c.yes, false: c.no} {
			for host := range strings.FieldsSeq(hosts) {
				if p.Matches(canonical(host), 443) != want {
					t.Errorf("%s on %s: want %v", c.pattern, host, want)
				}
			}
		}
	}
}

func TestNoProxy(t *testing.T) {
	for host, want := range map[string]bool{"a.test": true, "x.a.test": true, "xa.test": false, "x.b.test": true, "b.test": true, "c.test": false, "10.1.2.3": true, "11.0.0.1": false} {
		network := Network{HTTPSProxy: "proxy.test:3128", NoProxy: "a.test, .b.test,c.test:80,10.0.0.0/8"}
		if upstream, _ := network.upstreams()(&url.URL{Scheme: "https", Host: host}); (upstream == nil) != want {
			t.Errorf("%s: want %v", host, want)
		}
	}
}

// Nothing is dialled here.
func TestNameDoesNotLeadToThisMachine(t *testing.T) {
	b := &Proxy{}
	b.network.Store(&Network{Hosts: []string{"*"}})
	for to, want := range map[string]bool{"169.254.0.1:80": false, "[fe80::1]:80": false, "192.0.2.1:80": true} {
		if err := b.vet("a.test", netip.MustParseAddrPort(to)); (err == nil) != want {
			t.Errorf("%s: %v", to, err)
		}
	}
}

func FuzzHosts(f *testing.F) {
	for _, seed := range []string{"*.a.test:443", "[::1]", "http://u:p@h:1"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		_ = CheckUpstream(text)
		(&Network{NoProxy: text}).upstreams()
		if host := canonical(text); strings.ContainsAny(host, " \r\n/@*%") {
			t.Errorf("%q is taken for a host", text)
		}
		if p, err := ParsePattern(text); err == nil && !strings.HasPrefix(text, "*") && !strings.HasPrefix(text, "[*") && p.Matches(p.Name+"x", p.Port) {
			t.Errorf("%q is a wildcard", text)
		}
	})
}
