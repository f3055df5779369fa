//go:build real

package real

import (
	"fmt"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/conformance"
	"github.com/foldmcp/fold/e2e/internal/proc"
)

func passthrough(t *testing.T, upstream *proc.Process) string {
	// Some scenarios leave a call waiting for input, which a drain would wait for too.
	return proc.Fold(t, fmt.Sprintf(`{"upstreams": [{"id": "only", "url": %q}]}`, upstream.URL), "--drain-timeout", "100ms").URL
}

func TestConformance(t *testing.T) {
	t.Parallel()
	for _, suite := range []conformance.Suite{conformance.Session, conformance.Stateless} {
		t.Run(suite.Revision, func(t *testing.T) {
			t.Parallel()
			suite.Require(t, passthrough(t, suite.Server(t)))
		})
	}
}

// The scenarios that are excused need more of the reference server than it does in its other era.
func TestConformanceAcrossEras(t *testing.T) {
	t.Parallel()
	t.Run(conformance.Session.Revision, func(t *testing.T) {
		t.Parallel()
		// These tools send requests, which their own SDK refuses to do in the stateless era.
		conformance.Session.Require(t, passthrough(t, conformance.Stateless.Server(t)),
			"tools-call-sampling", "tools-call-elicitation", "elicitation-sep1034-defaults", "elicitation-sep1330-enums")
	})
	t.Run(conformance.Stateless.Revision, func(t *testing.T) {
		t.Parallel()
		conformance.Stateless.Require(t, passthrough(t, conformance.Session.Server(t)),
			"server-stateless",                              // an unknown method gets a bare 400, and no JSON-RPC error
			"input-required-result-basic-elicitation",       // a request has no key, and the scenario wants "user_name"
			"input-required-result-multiple-input-requests", // the requests come one by one, and fold passes on the first at once
			"input-required-result-multi-round",             // the SDK runs only one round
		)
	})
}
