//go:build unix

// Package discovery tests fold and fold-discovery together, as built programs.
package discovery

import (
	"context"
	"errors"
	"fmt"
	"log"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/foldmcp/fold/e2e/internal/proc"
)

// toolserverVariable hands the program to a test that runs in namespaces of its own.
const toolserverVariable = "FOLD_TEST_TOOLSERVER"

func toolserver() string { return os.Getenv(toolserverVariable) }

func TestMain(m *testing.M) {
	if toolserver() == "" {
		dir, err := os.MkdirTemp("", "toolserver")
		if err = errors.Join(err, os.Setenv(toolserverVariable, filepath.Join(dir, "toolserver"))); err != nil {
			log.Fatal(err)
		}
		defer os.RemoveAll(dir)
		build := exec.Command("go", "build", "-buildvcs=false", "-race=false", "-o", toolserver(), "./toolserver")
		build.Env = append(os.Environ(), "CGO_ENABLED=0") // it is all that a container holds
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

func producer(t testing.TB, args ...string) *proc.Process {
	t.Helper()
	return proc.Serve(t, "fold-discovery", nil, args...)
}

// follow returns a client of a new gateway that polls source.
func follow(t testing.TB, source string) *client {
	return connect(t, proc.Fold(t, fmt.Sprintf(`{"discovery": {"url": "%s/upstreams.json"}}`, source)))
}

func page(p *proc.Process, path string) string {
	_, body := p.Get(path)
	return body
}

func shows(t testing.TB, p *proc.Process, path, want string) {
	t.Helper()
	proc.Eventually(t, func() error { return holds(page(p, path), want) })
}

type client struct {
	*mcp.ClientSession
	changed chan struct{} // tools/list_changed
}

func connect(t testing.TB, gateway *proc.Process) *client {
	t.Helper()
	c := &client{changed: make(chan struct{}, 1000)}
	var err error
	c.ClientSession, err = mcp.NewClient(&mcp.Implementation{Name: "test"}, &mcp.ClientOptions{
		ToolListChangedHandler: func(context.Context, *mcp.ToolListChangedRequest) { c.changed <- struct{}{} },
	}).Connect(context.Background(), &mcp.StreamableClientTransport{Endpoint: gateway.Base + "/mcp"}, &mcp.ClientSessionOptions{ProtocolVersion: "2025-11-25"})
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
	proc.Eventually(t, func() error {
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
	proc.Eventually(t, func() error {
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
