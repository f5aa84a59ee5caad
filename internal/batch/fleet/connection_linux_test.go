package fleet_test

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"testing"

	"github.com/agentrun/agentrun/internal/testbed"
)

func inPEM(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

// The development server has no TLS, so a proxy in front of it does, and wants a key.
func connection(t *testing.T, s *server) {
	front := proxy(t, s, func(r *http.Request) bool { return r.Header.Get("Authorization") == "Bearer made-up" })
	front.EnableHTTP2 = true
	front.StartTLS()

	o := newOffice(t, s, testbed.Claude, "")
	ca := o.Write("ca.pem", inPEM("CERTIFICATE", front.Certificate().Raw))
	o.ends(o.fleet("status", "--namespace", "nowhere"), 125, `cannot use the namespace "nowhere"`)
	o.ends(o.fleet("--task-queue", "a' OR '", "status"), 125, "--task-queue")
	o.Setenv("TEMPORAL_ADDRESS", front.Listener.Addr().String())
	o.Setenv("TEMPORAL_API_KEY", "made-up")
	o.ends(o.fleet("status", "--tls-ca-path", ca), 0, "no batches")
	o.ends(o.fleet("status"), 125, "cannot reach Temporal", "certificate")
	o.ends(o.fleet("--api-key", "wrong", "status", "--tls-ca-path", ca), 125, "API key")

	nobody := "127.0.0.1:" + freePort(t)
	o.ends(o.submit("--address", nobody), 125, "cannot reach Temporal at "+nobody, "TEMPORAL_ADDRESS")
	o.ends(o.fleet("worker", "--agent", "claude", "--address", nobody), 125, "cannot reach Temporal at "+nobody)
}

// The proxy's own certificate serves as the client's.
func clientCertificate(t *testing.T, s *server) {
	front := proxy(t, s, func(r *http.Request) bool { return len(r.TLS.PeerCertificates) > 0 })
	front.EnableHTTP2 = true
	front.TLS = &tls.Config{ClientAuth: tls.RequestClientCert}
	front.StartTLS()
	address := front.Listener.Addr().String()
	der, err := x509.MarshalPKCS8PrivateKey(front.TLS.Certificates[0].PrivateKey)
	if err != nil {
		t.Fatal(err)
	}

	o := newOffice(t, s, testbed.Claude, "")
	cert := o.Write("cert.pem", inPEM("CERTIFICATE", front.Certificate().Raw))
	key := o.Write("key.pem", inPEM("PRIVATE KEY", der))
	anonymous := []string{"status", "--address", address, "--tls-ca-path", cert}
	o.ends(o.fleet(anonymous...), 125, "cannot reach Temporal", "TLS options")
	o.ends(o.fleet(append(anonymous, "--tls-cert-path", cert, "--tls-key-path", key)...), 0, "no batches")
	o.ends(o.fleet(append(anonymous, "--tls-cert-path", cert, "--tls-key-path", "absent.pem")...), 125, "absent.pem")

	o.Write("~/.config/temporalio/temporal.toml", fmt.Sprintf(`
[profile.office.tls]
server_ca_cert_path = %q
client_cert_path = %[1]q
client_key_path = %q
`, cert, key))
	o.ends(o.fleet("status", "--address", address, "--profile", "office"), 0, "no batches")
	o.ends(o.fleet("status", "--address", address), 125, "cannot reach Temporal")
	o.ends(o.fleet("status", "--profile", "absent"), 125, "absent", "temporal.toml")
}
