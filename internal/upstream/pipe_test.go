package upstream

import (
	"context"
	"io"
	"log/slog"
	"testing"
	"testing/synctest"

	"github.com/foldmcp/fold/internal/wire"
	"github.com/foldmcp/fold/pkg/config"
)

// An eagerServer pings before it is spoken to, and logs as soon as it has answered initialize.
type eagerServer struct {
	out   chan *wire.Message
	pongs chan *wire.Message
}

func (e eagerServer) Send(_ context.Context, m *wire.Message) error {
	if m.IsResponse() {
		e.pongs <- m
	} else if m.Method == wire.Initialize {
		e.out <- wire.NewResult(m.ID(), []byte(`{"protocolVersion":"2024-11-05","capabilities":{}}`))
		e.out <- wire.NewRequest(nil, wire.Log, []byte(`{"level":"info","data":"up"}`))
		synctest.Wait() // the reader gets as far as it can before the handshake goes on
	}
	return nil
}

func (e eagerServer) Receive() (*wire.Message, error) {
	if m, open := <-e.out; open {
		return m, nil
	}
	return nil, io.EOF
}

func (e eagerServer) Close() { close(e.out) }

func TestPipeThatSpeaksAtOnceMeetsAReadySession(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server := eagerServer{make(chan *wire.Message, 3), make(chan *wire.Message, 1)}
		server.out <- wire.NewRequest([]byte("1"), wire.Ping, nil)
		entry := config.Upstream{ID: "a", URL: "http://127.0.0.1/", Protocol: config.ProtocolSession}
		u := New(entry.WithDefaults(), Options{
			Log:  slog.New(slog.DiscardHandler),
			Pipe: func(context.Context) (Pipe, error) { return server, nil },
		})
		defer u.Close(t.Context())

		versions := make(chan string, 1)
		s, err := u.Open(t.Context(), Hello{Receive: func(s *Session, _ *wire.Message) { versions <- s.Handle().Version }})
		if err != nil {
			t.Fatal(err)
		}
		defer s.Close()
		if id := (<-server.pongs).ID(); string(id) != "1" {
			t.Errorf("the ping was answered with id %s", id)
		}
		if got := <-versions; got != wire.VersionSSE {
			t.Errorf("the log came on a session of revision %q, want %q", got, wire.VersionSSE)
		}
	})
}
