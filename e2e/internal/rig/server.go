package rig

import (
	"net"
	"net/http"
	"testing"

	"github.com/foldmcp/fold/e2e/internal/ports"
)

// A Server is an HTTP server that can stop, and come back on the same port.
type Server struct {
	Base string // http://127.0.0.1:port
	URL  string // Base + "/mcp"

	t    testing.TB
	addr string
	http *http.Server
}

// Serve serves h until the test ends.
func Serve(t testing.TB, h http.Handler) *Server {
	t.Helper()
	s := &Server{t: t, addr: "127.0.0.1:" + ports.Free(t)}
	s.Listen(h)
	s.Base = "http://" + s.addr
	s.URL = s.Base + "/mcp"
	t.Cleanup(s.Kill)
	return s
}

// Kill closes the port and every connection, as the death of a process does.
func (s *Server) Kill() { _ = s.http.Close() }

// Listen serves h on the port of a killed server.
func (s *Server) Listen(h http.Handler) {
	s.t.Helper()
	var listener net.Listener
	// A server that is killed at once closes its listener only when it gets to serving.
	Eventually(s.t, s.addr+" is free", func() bool {
		var err error
		listener, err = net.Listen("tcp", s.addr)
		return err == nil
	})
	server := &http.Server{Handler: h}
	s.http = server
	go func() { _ = server.Serve(listener) }()
}

// HTTPClient returns a client that follows no redirect. It reuses no connection, so it
// cannot pick one that a restart has just cut.
func HTTPClient(t testing.TB) *http.Client {
	client := &http.Client{
		Transport:     &http.Transport{DisableKeepAlives: true},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	t.Cleanup(client.CloseIdleConnections)
	return client
}
