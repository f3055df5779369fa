//go:build heavy

package limits

import (
	"errors"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/foldmcp/fold/e2e/internal/rig"
)

const scale = 10

// patience is well past the gateway's own deadlines.
const patience = 2 * time.Minute

func TestClientsThatStallAreDisconnected(t *testing.T) {
	ended := make(chan struct{})
	g := start(t, "", `"timeouts":{"requestMs":600000},`, firehose(new(atomic.Int64), ended))
	c := g.connect("ann", rig.Stateless)
	request := asSent(c, http.MethodPost, padded(8*kib))
	stranger := asSent(rig.ClientOptions{}.New(t, g.URL, rig.Session), http.MethodPost, padded(8*kib))
	var stalled sync.WaitGroup
	defer stalled.Wait()
	for what, text := range map[string]string{"a header": request[:20], "a body": request[:2*kib], "a body with no token": stranger[:2*kib]} {
		conn := g.dial(text)
		_ = conn.SetReadDeadline(time.Now().Add(patience)) // the connection is open
		stalled.Go(func() {
			if _, err := io.Copy(io.Discard, conn); errors.Is(err, os.ErrDeadlineExceeded) {
				t.Errorf("a client that stops in %s stays connected", what)
			}
		})
	}
	g.dial(asSent(c, http.MethodPost, c.Message("tools/call", callWithProgress)))
	select {
	case <-ended:
	case <-time.After(patience):
		t.Error("the call of a client that does not read goes on")
	}
}

// Each call holds two descriptors and its body, so without a bound one principal could use up the process.
func TestOnePrincipalCannotHaveAnyNumberOfCallsInFlight(t *testing.T) {
	const n = 3000
	h, odd := hold()
	g := start(t, "", "", odd)
	defer close(h.release)
	replies := g.hang(g.connect("greedy", rig.Session), h, n, "{}")
	t.Logf("%d calls in flight hold %d descriptors and %d MiB", h.calls.Load(), g.metric("process_open_fds"), g.metric("process_resident_memory_bytes")/mib)
	g.servesOthers()
	if len(replies) == 0 {
		t.Fatalf("all %d calls were let in", n)
	}
	if reply := <-replies; !strings.Contains(reply.Text("error", "message"), "server.max") {
		t.Errorf("the refusal names no setting: %s", reply)
	}
}
