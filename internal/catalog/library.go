package catalog

import (
	"sync"

	lru "github.com/hashicorp/golang-lru/v2"

	"github.com/foldmcp/fold/internal/bridge"
	"github.com/foldmcp/fold/internal/endpoint"
	"github.com/foldmcp/fold/internal/upstream"
	"github.com/foldmcp/fold/internal/wire"
)

// maxShelves bounds fold's own sessions with one upstream.
const maxShelves = 16

var errSlow = wire.Unavailable(upstream.ReasonTimeout, "no list came within routing.listTimeoutMs", nil)

// A Library holds an upstream's shared lists. Servers show different items to
// clients of different capabilities, so there is a shelf for each set, filled
// through a session that serves no client.
type Library struct {
	opts Options

	mu      sync.Mutex
	shelves *lru.Cache[wire.Capabilities, *Shelf]
	closed  bool
}

// NewLibrary returns a library that has not connected yet.
func NewLibrary(opts Options) *Library {
	shelves, _ := lru.NewWithEvict(maxShelves, func(_ wire.Capabilities, s *Shelf) { s.link.Close(true) }) // it fails only for a bad size
	return &Library{opts: opts, shelves: shelves}
}

// Options returns what the library was made with.
func (l *Library) Options() Options { return l.opts }

// Shelf returns the shelf for clients with the given capabilities.
func (l *Library) Shelf(can wire.Capabilities) *Shelf {
	if s, ok := l.shelves.Get(can); ok {
		return s
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if s, ok := l.shelves.Get(can); ok {
		return s
	}
	s := &Shelf{opts: l.opts, own: true, can: can}
	s.link = bridge.NewLink(l.opts.Upstream, bridge.Options{
		Client: endpoint.Client{Capabilities: can.JSON()}, Lists: true,
		Notify: func(m *wire.Message) {
			if wire.IsListChange(m.Method) {
				l.changed(m.Method)
			}
		},
		Renewed: func() { // it may have come back as another version
			for _, change := range wire.ListChanges {
				l.changed(change)
			}
		},
	})
	if l.closed {
		s.link.Close(true)
	} else {
		l.shelves.Add(can, s)
	}
	return s
}

// Shelves returns the shelves that are in use, the most recent last.
func (l *Library) Shelves() []*Shelf { return l.shelves.Values() }

// Link returns the link that fills the shelf.
func (s *Shelf) Link() *bridge.Link { return s.link }

func (l *Library) changed(change string) {
	if l.opts.Sharing != nil {
		l.opts.Sharing.supersede(change, l.opts.Upstream.Config().CacheTTLMs.Duration())
	}
	l.Invalidate(change)
	l.opts.Changed(change)
}

// Invalidate drops, from every shelf, the lists that a notification is about.
func (l *Library) Invalidate(change string) {
	for _, s := range l.shelves.Values() {
		s.Invalidate(change)
	}
}

// Close ends fold's own sessions.
func (l *Library) Close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed = true
	l.shelves.Purge()
}
