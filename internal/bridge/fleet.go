package bridge

import (
	"context"
	"slices"
	"time"

	"github.com/foldmcp/fold/internal/endpoint"
	"github.com/foldmcp/fold/internal/fleet"
	"github.com/foldmcp/fold/internal/upstream"
	"github.com/foldmcp/fold/internal/wire"
)

// Peers joins a link to its twins: the same client's links to the same upstream
// on other gateways. They use one upstream session, and one of them attends to
// its stream and passes on what comes.
type Peers struct {
	Fleet   *fleet.Fleet
	Session *endpoint.Session
	// Key starts all that the link tells through Session, and is the same for its twins.
	// The rest of such a key goes to [Link.Hear].
	Key string
}

// What twins say to each other.
const (
	saySession = "session" // a note: the record
	sayWhere   = "where"
	sayTake    = "take"
	sayHolds   = "holds"
)

// A record names the upstream session that twins share.
type record struct {
	Attendant string          `json:"attendant"` // the gateway that has the stream, or is opening the session
	Handle    upstream.Handle `json:"handle,omitzero"`
	Greeting  []byte          `json:"greeting,omitzero"` // empty while it is being opened
	Replaces  string          `json:"replaces,omitzero"`
}

// A loose message is one that came on the attendant's stream.
type loose struct {
	Handle  upstream.Handle
	Message []byte
}

// presence says whether a twin could take a request.
type presence struct {
	Calls     int
	Streaming bool
}

func (p *Peers) swap(ctx context.Context, old, next []byte) (current []byte, swapped bool, err error) {
	return p.Fleet.Store.Swap(ctx, p.Session.Bucket(), p.Key+saySession, old, next, endpoint.NoteLife)
}

// dial opens the link's upstream session or, in a fleet, joins the one that a twin has.
func (l *Link) dial(background bool) (s *upstream.Session, joined bool, err error) {
	p, hello := l.opts.Peers, l.hello(background)
	if p == nil || !l.up.MayShareSessions() {
		s, err = l.up.Open(l.ctx, hello)
		return s, false, err
	}
	lost, claim := l.lastHandle(), fleet.Encode(record{Attendant: p.Fleet.ID()})
	patience := time.Now().Add(l.up.Config().Timeouts.RequestMs.Duration())
	for old := []byte(nil); ; {
		current, won, err := p.swap(l.ctx, old, claim)
		if won || err != nil { // without the store, this gateway has a session of its own
			break
		}
		r, _ := fleet.Decode[record](current)
		switch old = current; {
		case r.Greeting != nil && r.Handle != lost:
			if s, err := l.up.Join(r.Handle, r.Greeting, hello); err == nil {
				return s, true, nil
			}
		case r.Greeting == nil && r.Attendant != p.Fleet.ID() && p.Fleet.Alive(r.Attendant) && time.Until(patience) > 0:
			old = nil
			time.Sleep(10 * time.Millisecond)
		}
	}
	var opened []byte
	if s, err = l.up.Open(l.ctx, hello); err == nil && s.Shareable() {
		opened = fleet.Encode(record{p.Fleet.ID(), s.Handle(), s.Server.Result, lost.ID})
	}
	if _, ok, _ := p.swap(context.WithoutCancel(l.ctx), claim, opened); ok && opened != nil {
		p.Session.Tell(l.ctx, p.Key+saySession, opened)
	}
	return s, false, err
}

func (l *Link) lastHandle() upstream.Handle {
	if h := l.last.Load(); h != nil {
		return *h
	}
	return upstream.Handle{}
}

// adopt makes the session in a twin's record the link's own, unless it has a live one that the record does not replace.
func (l *Link) adopt(text []byte) {
	r, ok := fleet.Decode[record](text)
	if !ok || r.Greeting == nil {
		return
	}
	if conn := l.current.Load(); conn != nil && conn.Handle() != r.Handle && (conn.Lost() || conn.Handle().ID == r.Replaces) {
		l.drop(conn)
		l.reset.Store(l.reset.Load() && !l.reconnects()) // the twin that met the loss has said so
	}
	if l.current.Load() != nil || r.Handle == l.lastHandle() {
		return
	}
	if s, err := l.up.Join(r.Handle, r.Greeting, l.hello(false)); err == nil {
		conn := newConnection(s)
		if !l.install(conn) {
			s.Detach()
			return
		}
		go func() {
			if l.Inherit(); r.Replaces != "" && l.opts.Session == nil {
				l.restore(conn) // the twin knew only its own listeners
			}
		}()
	}
}

// Inherit takes over the session's stream if the gateway that had it is gone.
func (l *Link) Inherit() {
	p, conn := l.opts.Peers, l.current.Load()
	if p == nil || conn == nil || !conn.Joined() {
		return
	}
	stored, _, _ := p.Fleet.Store.Get(l.ctx, p.Session.Bucket(), p.Key+saySession) // it is tried again after an outage
	r, ok := fleet.Decode[record](stored)
	if !ok || r.Handle != conn.Handle() || r.Attendant != p.Fleet.ID() && p.Fleet.Alive(r.Attendant) {
		return
	}
	r.Attendant = p.Fleet.ID()
	if _, won, _ := p.swap(l.ctx, stored, fleet.Encode(r)); won {
		conn.Attend(l.ctx)
	}
}

// Hear takes what a twin says.
func (l *Link) Hear(what string, value []byte) []byte {
	if what == saySession {
		l.adopt(value)
		return nil
	}
	conn := l.current.Load()
	if conn == nil {
		return nil
	}
	switch what {
	case sayWhere:
		return fleet.Encode(l.presence(conn.Session))
	case sayHolds:
		if slices.Contains(l.heldTopics(), wire.Topic{Name: string(value)}) {
			return value
		}
	case sayTake, sayTake + l.opts.Peers.Fleet.ID():
		taken, _ := fleet.Decode[loose](value)
		if m, err := wire.Parse(taken.Message); err == nil && taken.Handle == conn.Handle() {
			conn.Receive(m)
		}
	}
	return nil
}

func (l *Link) presence(s *upstream.Session) presence {
	return presence{s.Calls(), l.opts.Session != nil && l.opts.Session.Streaming()}
}

// divert sends a message that belongs to no call of this gateway's to the twins
// that may need it. It reports whether this gateway is done with it.
func (l *Link) divert(s *upstream.Session, m *wire.Message) bool {
	p := l.opts.Peers
	if !s.Shareable() || p.Fleet.Peers() == 0 {
		return false
	}
	passed := fleet.Encode(loose{s.Handle(), m.Bytes()})
	if !m.IsRequest() && m.Method != wire.Log {
		p.Session.Tell(l.ctx, p.Key+sayTake, passed)
		return false
	}
	// It goes to one place: the sole call in flight in the whole fleet, or else the client's stream.
	replies, complete := p.Session.Tell(l.ctx, p.Key+sayWhere, nil)
	here := l.presence(s)
	calls, caller, streamer := here.Calls, "", ""
	for id, reply := range replies {
		there, _ := fleet.Decode[presence](reply)
		if calls += there.Calls; there.Calls > 0 {
			caller = id
		}
		if there.Streaming {
			streamer = id
		}
	}
	switch {
	case calls == 1 && complete && caller == "":
		return false
	case calls == 1 && complete:
		p.Session.Tell(l.ctx, p.Key+sayTake+caller, passed)
	case streamer != "":
		p.Session.Tell(l.ctx, p.Key+sayTake+streamer, passed)
	case l.opts.Session != nil:
		return false
	default:
		s.Unattributed(m)
	}
	return true
}

// heldElsewhere reports whether a twin's listeners still need a topic.
func (l *Link) heldElsewhere(ctx context.Context, topic wire.Topic) bool {
	if l.opts.Peers == nil {
		return false
	}
	holders, complete := l.opts.Peers.Session.Tell(ctx, l.opts.Peers.Key+sayHolds, []byte(topic.Name))
	return len(holders) > 0 || !complete
}

// Mirror follows a subscription that the client made or ended at a twin.
func (l *Link) Mirror(ctx context.Context, holder string, topic wire.Topic, held bool) {
	if held {
		_ = l.hold(holder, []wire.Topic{topic}) // the twin has applied the same bound
	} else {
		l.release(holder, func(t wire.Topic) bool { return t == topic })
	}
	// A stateless upstream has no session to share, so each twin listens for itself.
	if conn, err := l.connect(ctx, true); err == nil && conn.Server.Stateless() {
		_, _ = l.subscribe(l.ctx, conn, nil) // a failure leaves the last stream in place
	}
}
