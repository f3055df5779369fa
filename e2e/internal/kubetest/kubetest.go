// Package kubetest runs a real etcd and kube-apiserver for a test, from PATH.
//
// Start with [Start]. There is no kubelet and no controller, so no Pod runs.
package kubetest

import (
	"bytes"
	"cmp"
	"crypto/rand"
	"crypto/rsa"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/foldmcp/fold/e2e/internal/ports"
)

// A Cluster is an API server with RBAC, on loopback.
type Cluster struct {
	URL        string
	CAFile     string
	Kubeconfig string // of an administrator

	dir, token string
	client     *http.Client
}

// Start returns once the API is ready. The cluster ends with the test.
func Start(t testing.TB) *Cluster {
	t.Helper()
	free := []string{ports.Free(t), ports.Free(t), ports.Free(t)}
	c := &Cluster{URL: "https://127.0.0.1:" + free[0], dir: t.TempDir(), token: rand.Text()}
	c.CAFile = filepath.Join(c.dir, "certs", "apiserver.crt")
	c.Kubeconfig = c.write(t, "kubeconfig", fmt.Sprintf(`{"apiVersion": "v1", "kind": "Config", "current-context": "test",
		"clusters": [{"name": "test", "cluster": {"server": %q, "certificate-authority": %q}}],
		"users": [{"name": "admin", "user": {"token": %q}}],
		"contexts": [{"name": "test", "context": {"cluster": "test", "user": "admin"}}]}`, c.URL, c.CAFile, c.token))
	key, err := rsa.GenerateKey(rand.Reader, 2048)
	if err != nil {
		t.Fatal(err)
	}
	keyFile := c.write(t, "sa.key", string(pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: x509.MarshalPKCS1PrivateKey(key)})))

	etcd := "http://127.0.0.1:" + free[1]
	c.run(t, "etcd", "--data-dir", filepath.Join(c.dir, "etcd"), "--unsafe-no-fsync",
		"--listen-peer-urls", "http://127.0.0.1:"+free[2], "--listen-client-urls", etcd, "--advertise-client-urls", etcd)
	c.run(t, "kube-apiserver", "--etcd-servers", etcd, "--bind-address", "127.0.0.1", "--secure-port", free[0],
		"--advertise-address", "127.0.0.1", "--endpoint-reconciler-type", "none", "--service-cluster-ip-range", "10.96.0.0/16",
		"--cert-dir", filepath.Dir(c.CAFile), "--authorization-mode", "RBAC", "--disable-admission-plugins", "ServiceAccount",
		"--token-auth-file", c.write(t, "tokens.csv", c.token+",admin,1,system:masters\n"),
		"--service-account-issuer", "https://kubernetes.default.svc",
		"--service-account-key-file", keyFile, "--service-account-signing-key-file", keyFile)

	for deadline := time.Now().Add(2 * time.Minute); ; time.Sleep(100 * time.Millisecond) {
		if err = c.connect(); err == nil {
			return c
		}
		if time.Now().After(deadline) {
			log, _ := os.ReadFile(filepath.Join(c.dir, "kube-apiserver.log"))
			t.Fatalf("the API server is not ready: %v\n%s", err, log[max(0, len(log)-4000):])
		}
	}
}

func (c *Cluster) connect() error {
	ca, err := os.ReadFile(c.CAFile)
	if err != nil {
		return err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	c.client = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}, Timeout: time.Minute}
	return c.Send(http.MethodGet, "/readyz", "")
}

// Send makes one request as the administrator, much sooner than kubectl would. A PATCH is a merge patch.
func (c *Cluster) Send(method, path, body string) error {
	req, err := http.NewRequest(method, c.URL+path, strings.NewReader(body))
	if err != nil {
		return err
	}
	req.Header.Set("Authorization", "Bearer "+c.token)
	req.Header.Set("Content-Type", cmp.Or(map[string]string{http.MethodPatch: "application/merge-patch+json"}[method], "application/json"))
	resp, err := c.client.Do(req)
	if err != nil {
		return err
	}
	defer resp.Body.Close()
	answer, err := io.ReadAll(resp.Body)
	if resp.StatusCode >= 300 {
		return fmt.Errorf("%s %s: HTTP %d: %s", method, path, resp.StatusCode, answer)
	}
	return err
}

// Kubectl runs kubectl as the administrator and returns its output. A warning fails the test.
func (c *Cluster) Kubectl(t testing.TB, stdin string, args ...string) string {
	t.Helper()
	var stderr bytes.Buffer
	cmd := exec.Command("kubectl", append([]string{"--kubeconfig", c.Kubeconfig, "--cache-dir", filepath.Join(c.dir, "cache"), "--warnings-as-errors"}, args...)...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(stdin), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("kubectl %s: %v\n%s", strings.Join(args, " "), err, &stderr)
	}
	return string(out)
}

// TokenFile returns the path of a file with a service account's token.
func (c *Cluster) TokenFile(t testing.TB, namespace, account string) string {
	t.Helper()
	return c.write(t, namespace+"."+account+".token", c.Kubectl(t, "", "create", "token", account, "--namespace", namespace))
}

func (c *Cluster) write(t testing.TB, name, content string) string {
	path := filepath.Join(c.dir, name)
	if err := os.WriteFile(path, []byte(content), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func (c *Cluster) run(t testing.TB, program string, args ...string) {
	log, err := os.Create(filepath.Join(c.dir, program+".log"))
	if err != nil {
		t.Fatal(err)
	}
	defer log.Close()
	cmd := exec.Command(program, args...)
	cmd.Stdout, cmd.Stderr = log, log
	if err := cmd.Start(); err != nil {
		t.Fatalf("%v; make test-real installs it", err)
	}
	t.Cleanup(func() {
		_ = cmd.Process.Kill()
		_ = cmd.Wait()
	})
}
