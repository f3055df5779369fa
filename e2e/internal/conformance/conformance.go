// Package conformance runs the official MCP conformance suite, which
// `make tools` installs. Put [Server] behind what is tested, and call [Require].
package conformance

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/go-json-experiment/json"
	"go.yaml.in/yaml/v3"

	"github.com/foldmcp/fold/e2e/internal/proc"
)

// A Suite is the requirements of one revision of MCP.
type Suite struct {
	Revision string
	scored   int
	unscored []string // which fold must pass all the same
}

// The suites of the two eras.
var (
	Session   = Suite{"2025-11-25", 30, nil}
	Stateless = Suite{"2026-07-28", 37, []string{"http-header-validation", "http-custom-header-server-validation"}}
)

// Server starts the reference server that passes the suite directly.
func (s Suite) Server(t testing.TB) *proc.Process {
	t.Helper()
	return proc.Server(t, func(address string) *exec.Cmd {
		return exec.Command("conformance-server", "-http", address, fmt.Sprint("-stateless=", s.Revision == Stateless.Revision))
	})
}

// Require fails the test unless the endpoint at url passes every scenario but
// those that are excused. Tools must keep their names.
func (s Suite) Require(t testing.TB, url string, excused ...string) {
	t.Helper()
	scenarios, dir := s.scenarios(t), t.TempDir()
	// The exit code leaves out the unscored scenarios, so the verdict comes from the files.
	out, runErr := exec.CommandContext(t.Context(), "conformance", "server", "--url", url, "--requirements", s.Revision, "-o", dir).CombinedOutput()
	passed := 0
	for _, scenario := range append(scenarios, s.unscored...) {
		files, _ := filepath.Glob(filepath.Join(dir, "server-"+scenario+"-2???-??-??T*", "checks.json"))
		if len(files) != 1 {
			t.Fatalf("%s left %d results (%v):\n%s", scenario, len(files), runErr, out[max(0, len(out)-3000):])
		}
		switch faults := faultsIn(t, files[0]); {
		case faults != nil && !slices.Contains(excused, scenario):
			t.Errorf("%s:\n  %s", scenario, strings.Join(faults, "\n  "))
		case faults == nil && slices.Contains(scenarios, scenario):
			passed++
		}
	}
	if runErr != nil && excused == nil {
		t.Errorf("the suite ended with %v", runErr)
	}
	t.Logf("%s: %d/%d", s.Revision, passed, len(scenarios))
}

// scenarios returns the scored ones, as the suite lists them.
func (s Suite) scenarios(t testing.TB) []string {
	t.Helper()
	text, err := os.ReadFile(filepath.Join(os.Getenv("FOLD_TOOLS"), "node_modules/@modelcontextprotocol/conformance/requirements", s.Revision+".yaml"))
	if err != nil {
		t.Fatalf("%v; run this with make test-real", err)
	}
	var requirements struct{ Server []string }
	if err := yaml.Unmarshal(text, &requirements); err != nil || len(requirements.Server) != s.scored {
		t.Fatalf("%s has %d scored scenarios, want %d (%v)", s.Revision, len(requirements.Server), s.scored, err)
	}
	return requirements.Server
}

func faultsIn(t testing.TB, file string) (faults []string) {
	t.Helper()
	var checks []struct {
		Name    string `json:"name"`
		Status  string `json:"status"`
		Message string `json:"errorMessage"`
	}
	text, err := os.ReadFile(file)
	if err == nil {
		err = json.Unmarshal(text, &checks)
	}
	if err != nil {
		t.Fatal(err)
	}
	succeeded := false
	for _, check := range checks {
		if succeeded = succeeded || check.Status == "SUCCESS"; check.Status == "FAILURE" {
			faults = append(faults, check.Name+": "+check.Message)
		}
	}
	if faults == nil && !succeeded {
		return []string{"no check succeeded"}
	}
	return faults
}
