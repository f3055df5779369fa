package fleettest

import (
	"bytes"
	"errors"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httputil"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/rig"
)

// A Balancer sends each request to the next of its backends. It tries another
// only if one refuses the connection, so no request is ever sent twice.
type Balancer struct {
	*rig.Server

	t         testing.TB
	transport http.Transport
	mu        sync.Mutex
	backends  []*backend
	turn      int
}

type backend struct {
	host    string
	awaited sync.WaitGroup // its requests that have no response header yet
}

// Balance starts a balancer for servers at these base URLs.
func Balance(t testing.TB, bases ...string) *Balancer {
	t.Helper()
	b := &Balancer{t: t, transport: http.Transport{MaxIdleConnsPerHost: 256}}
	for _, base := range bases {
		b.Add(base)
	}
	t.Cleanup(b.transport.CloseIdleConnections)
	b.Server = rig.Serve(t, &httputil.ReverseProxy{
		Rewrite:   func(r *httputil.ProxyRequest) { r.SetXForwarded() },
		Transport: b,
		ErrorLog:  log.New(io.Discard, "", 0),
		ErrorHandler: func(w http.ResponseWriter, _ *http.Request, err error) {
			http.Error(w, err.Error(), http.StatusBadGateway)
		},
	})
	return b
}

// Add puts a server in the rotation.
func (b *Balancer) Add(base string) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.backends = append(b.backends, &backend{host: strings.TrimPrefix(base, "http://")})
}

// Remove takes a server out of the rotation, and waits until it has begun to answer all that it was sent.
func (b *Balancer) Remove(base string) {
	b.mu.Lock()
	i := slices.IndexFunc(b.backends, func(e *backend) bool { return "http://"+e.host == base })
	removed := b.backends[i]
	b.backends = slices.Delete(b.backends, i, i+1)
	b.mu.Unlock()
	removed.awaited.Wait()
}

func (b *Balancer) next(refused []*backend) *backend {
	b.mu.Lock()
	defer b.mu.Unlock()
	for range b.backends {
		b.turn++
		if e := b.backends[b.turn%len(b.backends)]; !slices.Contains(refused, e) {
			e.awaited.Add(1)
			return e
		}
	}
	return nil
}

// RoundTrip implements [http.RoundTripper].
func (b *Balancer) RoundTrip(r *http.Request) (*http.Response, error) {
	var body []byte
	if r.Body != nil {
		var err error
		if body, err = io.ReadAll(r.Body); err != nil {
			return nil, err
		}
	}
	var refused []*backend
	for e := b.next(nil); e != nil; e = b.next(refused) {
		out := r.Clone(r.Context())
		if out.URL.Scheme, out.URL.Host = "http", e.host; r.Body != nil {
			out.Body = io.NopCloser(bytes.NewReader(body))
		}
		response, err := b.transport.RoundTrip(out)
		e.awaited.Done()
		if failure, ok := errors.AsType[*net.OpError](err); !ok || failure.Op != "dial" {
			return response, err
		}
		refused = append(refused, e)
	}
	return nil, errors.New("no backend accepts connections")
}
