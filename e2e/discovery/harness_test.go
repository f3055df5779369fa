//go:build unix

// Package discovery tests fold and fold-discovery together, as built programs.
package discovery

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"
)

// builtVariable hands the programs to a test that runs in namespaces of its own.
const builtVariable = "FOLD_DISCOVERY_TEST_BIN"

func program(name string) string { return filepath.Join(os.Getenv(builtVariable), name) }

func TestMain(m *testing.M) {
	if os.Getenv(builtVariable) == "" {
		dir, err := os.MkdirTemp("", "fold-discovery-test")
		if err = errors.Join(err, os.Setenv(builtVariable, dir)); err != nil {
			log.Fatal(err)
		}
		defer os.RemoveAll(dir)
		build := exec.Command("go", "build", "-o", dir, "github.com/foldmcp/fold/cmd/fold", "github.com/foldmcp/fold/cmd/fold-discovery", "./toolserver")
		build.Env = append(os.Environ(), "CGO_ENABLED=0") // toolserver is all that a container holds
		if out, err := build.CombinedOutput(); err != nil {
			log.Panicf("%v\n%s", err, out)
		}
	}
	m.Run()
}

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, check func() error) {
	t.Helper()
	for deadline := time.Now().Add(30 * time.Second); ; time.Sleep(2 * time.Millisecond) {
		if err := check(); err == nil {
			return
		} else if time.Now().After(deadline) {
			t.Fatal(err)
		}
	}
}

func holds(text, want string) error {
	if !strings.Contains(text, want) {
		return fmt.Errorf("no %q in:\n%.4000s", want, text)
	}
	return nil
}

func write(t testing.TB, dir, name, content string) string {
	t.Helper()
	path := filepath.Join(dir, name)
	must(t, os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(content), 0o644))
	return path
}

// A running program is stopped with its test.
type running struct {
	url  string
	stop func()

	mu     sync.Mutex
	stderr bytes.Buffer
}

func (r *running) Write(p []byte) (int, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stderr.Write(p)
}

func (r *running) log() string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.stderr.String()
}

func launch(t testing.TB, cmd *exec.Cmd) *running {
	t.Helper()
	r := new(running)
	cmd.Stderr = r
	must(t, cmd.Start())
	r.stop = sync.OnceFunc(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM)
		defer time.AfterFunc(30*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		if err := cmd.Wait(); err != nil || t.Failed() {
			text := r.log()
			t.Errorf("%s ended with %v:\n%s", filepath.Base(cmd.Path), err, text[max(0, len(text)-4000):])
		}
	})
	t.Cleanup(r.stop)
	return r
}

var listening = regexp.MustCompile(`listening.*?(127\.0\.0\.1:\d+)`)

func serve(t testing.TB, name string, env []string, args ...string) *running {
	t.Helper()
	cmd := exec.Command(program(name), append([]string{"--host", "127.0.0.1", "--port", "0"}, args...)...)
	cmd.Env = append(os.Environ(), append(env, "XDG_STATE_HOME="+t.TempDir())...)
	r := launch(t, cmd)
	eventually(t, func() error {
		if m := listening.FindStringSubmatch(r.log()); m != nil {
			r.url = "http://" + m[1]
			return nil
		}
		return errors.New(name + " is not listening")
	})
	return r
}

func producer(t testing.TB, args ...string) *running { return serve(t, "fold-discovery", nil, args...) }

func gateway(t testing.TB, config string, env ...string) *running {
	return serve(t, "fold", env, "--config", write(t, t.TempDir(), "fold.json", config))
}

// follow returns a client of a new gateway that polls source.
func follow(t testing.TB, source string) *client {
	return connect(t, gateway(t, fmt.Sprintf(`{"discovery": {"url": "%s/upstreams.json"}}`, source)))
}

func (r *running) get(path string) string {
	resp, err := http.Get(r.url + path)
	if err != nil {
		return err.Error()
	}
	defer resp.Body.Close()
	body, _ := io.ReadAll(resp.Body)
	return string(body)
}

func (r *running) shows(t testing.TB, path, want string) {
	t.Helper()
	eventually(t, func() error { return holds(r.get(path), want) })
}

type client struct {
	*mcp.ClientSession
	changed chan struct{} // tools/list_changed
}

func connect(t testing.TB, gateway *running) *client {
	t.Helper()
	c := &client{changed: make(chan struct{}, 1000)}
	var err error
	c.ClientSession, err = mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { c.changed <- struct{}{} },
	}).Connect(context.Background(), &mcp.StreamableClientTransport{Endpoint: gateway.url + "/mcp"}, &mcp.ClientSessionOptions{ProtocolVersion: "2025-11-25"})
	must(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func (c *client) call(tool string, arguments map[string]any) (string, error) {
	result, err := c.CallTool(context.Background(), &mcp.CallToolParams{Name: tool, Arguments: arguments})
	if err != nil {
		return "", fmt.Errorf("%s: %w", tool, err)
	}
	text := result.Content[0].(*mcp.TextContent).Text
	if result.IsError {
		return "", errors.New(text)
	}
	return text, nil
}

// reaches waits until an upstream's tool answers with greeting, and returns the rest of the answer.
func (c *client) reaches(t testing.TB, namespace, greeting string) (rest string) {
	t.Helper()
	eventually(t, func() error {
		text, err := c.call(namespace+"__hello", nil)
		rest = strings.TrimSpace(strings.TrimPrefix(text, greeting))
		return errors.Join(err, holds(text, greeting))
	})
	return rest
}

func (c *client) lists(tool string) (bool, error) {
	list, err := c.ListTools(context.Background(), nil)
	return err == nil && slices.ContainsFunc(list.Tools, func(t *mcp.Tool) bool { return t.Name == tool }), err
}

func (c *client) loses(t testing.TB, namespace string) {
	t.Helper()
	eventually(t, func() error {
		listed, err := c.lists(namespace + "__hello")
		if _, callErr := c.call(namespace+"__hello", nil); listed || callErr == nil {
			return errors.New(namespace + " is still there")
		}
		return err
	})
}

// greeter answers with its greeting and the caller's session id.
func greeter(greeting string) func(*http.Request) *mcp.Server {
	server := mcp.NewServer(&mcp.Implementation{Name: greeting}, nil)
	mcp.AddTool(server, &mcp.Tool{Name: "hello"}, func(_ context.Context, req *mcp.CallToolRequest, _ struct{}) (*mcp.CallToolResult, any, error) {
		return &mcp.CallToolResult{Content: []mcp.Content{&mcp.TextContent{Text: greeting + " " + req.Session.ID()}}}, nil, nil
	})
	return func(*http.Request) *mcp.Server { return server }
}

func streamable(greeting string) http.Handler {
	return mcp.NewStreamableHTTPHandler(greeter(greeting), nil)
}

// listen returns the port. Start it before the gateway, so that it is closed after it.
func listen(t testing.TB, h http.Handler) (port string) {
	server := httptest.NewServer(h)
	t.Cleanup(server.Close)
	return server.URL[strings.LastIndexByte(server.URL, ':')+1:]
}

func local(port string) string { return "http://127.0.0.1:" + port }

// within reports the samples of a benchmark, and fails if their median is over limit.
func within(b *testing.B, limit time.Duration, samples []time.Duration) {
	slices.Sort(samples)
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(samples[len(samples)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(slices.Max(samples).Seconds()*1000, "max-ms")
	if median := samples[len(samples)/2]; median > limit {
		b.Errorf("the median is %v, over %v", median, limit)
	}
}
