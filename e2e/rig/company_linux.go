package rig

import (
	"crypto/tls"
	_ "embed"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/cgi"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"slices"
	"strings"
	"sync"

	"github.com/agentrun/agentrun/internal/sandbox/secret"
	"github.com/agentrun/agentrun/internal/testbed"
)

//go:embed testdata/search.py
var searchScript string

// The made-up values that the hosts of these tests accept.
const (
	RealToken = "ghp_MadeUpTokenForTheGitHost0123456789ab"
	RealKey   = "sk-ant-api03-MadeUpKeyForTheModel-0123456789abcdefghij"
)

// Company has a certificate authority of its own, which the bed's user trusts, and hosts outside any session.
type Company struct {
	*Bed
	authority *secret.Authority

	mu sync.Mutex
	// seen has all that the hosts were sent, but for the bodies.
	seen []string
}

// NewCompany makes the user of b an employee, with the real token in GH_TOKEN.
func NewCompany(b *Bed) *Company {
	authority, err := secret.NewAuthority()
	if err != nil {
		b.T.Fatal(err)
	}
	b.Setenv("SSL_CERT_FILE", b.Write("~/company.pem", string(authority.PEM())))
	b.Setenv("GH_TOKEN", RealToken)
	return &Company{Bed: b, authority: authority}
}

// Host starts a TLS server, and returns its address.
func (c *Company) Host(handler http.HandlerFunc) string {
	certificate, err := c.authority.Issue("127.0.0.1", "localhost", "forge.test", "other.test", "api.anthropic.com", "api.openai.com", "api.github.com")
	if err != nil {
		c.T.Fatal(err)
	}
	server := httptest.NewUnstartedServer(handler)
	server.TLS = &tls.Config{Certificates: []tls.Certificate{*certificate}, NextProtos: []string{"h2", "http/1.1"}}
	server.EnableHTTP2 = true
	server.Config.ErrorLog = log.New(io.Discard, "", 0)
	server.StartTLS()
	c.T.Cleanup(server.Close)
	return server.Listener.Addr().String()
}

// Only lets through the requests that have value as their key, token or password.
func Only(value string, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		_, password, _ := r.BasicAuth()
		_, token, _ := strings.Cut(r.Header.Get("Authorization"), " ")
		if !slices.Contains([]string{password, token, r.Header.Get("X-Api-Key")}, value) {
			w.Header().Set("WWW-Authenticate", `Basic realm="company"`)
			http.Error(w, "who are you?", http.StatusUnauthorized)
			return
		}
		r.Header.Del("Authorization")
		r.Header.Del("X-Api-Key")
		next.ServeHTTP(w, r)
	}
}

// Record is a host that takes down each request.
func (c *Company) Record(w http.ResponseWriter, r *http.Request) {
	text, _ := httputil.DumpRequest(r, false)
	c.mu.Lock()
	defer c.mu.Unlock()
	c.seen = append(c.seen, string(text))
	_, _ = io.WriteString(w, `{"username":"welcome"}`)
}

// Recorded returns the requests that [Company.Record] has taken down.
func (c *Company) Recorded() string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return strings.Join(c.seen, "\n")
}

// GitHost serves /project.git with git's own server, and returns that repository's folder.
func (c *Company) GitHost() (handler http.Handler, repository string) {
	outside := testbed.New(c.T, testbed.None, nil)
	outside.Git("init", "-q", "--bare", "project.git")
	env := []string{"GIT_PROJECT_ROOT=" + outside.Work, "GIT_HTTP_EXPORT_ALL=1", "REMOTE_USER=agent"}
	return &cgi.Handler{Path: testbed.Tool(c.T, "git"), Args: []string{"http-backend"}, Env: env}, outside.Path("project.git")
}

// PutModelBehindTLS gives the agent a model that accepts only RealKey, and returns the key's variable.
func (c *Company) PutModelBehindTLS() string {
	scripted, _ := url.Parse(c.Model.URL)
	endpoint := "https://" + c.Host(Only(RealKey, httputil.NewSingleHostReverseProxy(scripted)))
	variable := "ANTHROPIC_API_KEY"
	if c.Agent.Name == "codex" {
		variable = "OPENAI_API_KEY"
		c.Write(testbed.CodexConfig, strings.ReplaceAll(c.Read(testbed.CodexConfig), c.Model.URL, endpoint))
	} else {
		c.Setenv("ANTHROPIC_BASE_URL", endpoint)
	}
	c.Setenv(variable, RealKey)
	return variable
}

// Search returns a command that looks for the real values wherever a session can, and does not hold them itself.
func (c *Company) Search() string {
	command := "/usr/bin/python3 " + c.Write("search.py", searchScript) + " " + c.Root
	for _, value := range []string{RealToken, RealKey} {
		backwards := []byte(value)
		slices.Reverse(backwards)
		command += " " + string(backwards)
	}
	return command
}

// BehindProxy puts the bed behind a proxy that alone knows the names of the company's hosts.
func (c *Company) BehindProxy(hosts map[string]string) {
	proxy := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		far, err := net.Dial("tcp", hosts[r.Host])
		if err != nil {
			http.Error(w, "no such host", http.StatusBadGateway)
			return
		}
		defer far.Close()
		near, _, _ := http.NewResponseController(w).Hijack()
		defer near.Close()
		_, _ = io.WriteString(near, "HTTP/1.1 200 OK\r\n\r\n")
		go func() { _, _ = io.Copy(far, near); _ = far.Close() }()
		_, _ = io.Copy(near, far)
	}))
	c.T.Cleanup(proxy.Close)
	c.Setenv("HTTPS_PROXY", proxy.URL)
}
