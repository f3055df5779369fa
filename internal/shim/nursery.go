package shim

import (
	"context"
	"sync"
	"sync/atomic"

	"github.com/foldmcp/fold/internal/process"
	"github.com/foldmcp/fold/internal/upstream"
	"github.com/foldmcp/fold/internal/wire"
)

var (
	errStarting  = wire.Unavailable("starting", "the server has not answered yet", nil)
	errSlowStart = wire.Unavailable(upstream.ReasonTimeout, "the server did not answer within --startup-timeout", nil)
)

// A nursery starts children. It keeps one ahead of need, so that a new session
// does not wait for the server to start, and so that readiness means something.
type nursery struct {
	opts    Options
	limit   int
	metrics *metrics

	ctx  context.Context // its lifetime
	stop context.CancelFunc

	problem atomic.Pointer[wire.Error] // nil while children answer

	mu       sync.Mutex
	spare    *spare
	children sync.WaitGroup
}

// A spare is a child that may still be starting.
type spare struct {
	done  chan struct{}
	child *child
	err   error
	taken chan struct{}
}

func newNursery(opts Options, limit int, m *metrics) *nursery {
	n := &nursery{opts: opts, limit: limit, metrics: m}
	n.ctx, n.stop = context.WithCancel(context.Background())
	n.problem.Store(errStarting)
	first := n.offer()
	n.children.Go(func() { n.keep(first) })
	return n
}

func (n *nursery) ready() error {
	if problem := n.problem.Load(); problem != nil {
		return problem
	}
	return nil
}

func (n *nursery) close() {
	n.mu.Lock()
	n.stop()
	n.mu.Unlock()
	n.children.Wait()
}

func (n *nursery) start() (*child, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.ctx.Err() != nil {
		return nil, errDraining
	}
	p, err := process.Start(n.opts.Command, n.opts.Log)
	if err != nil {
		return nil, wire.Unavailable(upstream.ReasonFailed, "the server's command could not be started", err)
	}
	n.metrics.started.Inc()
	n.metrics.children.Inc()
	n.children.Go(func() {
		select {
		case <-p.Done():
		case <-n.ctx.Done():
		}
		p.Stop()
		n.metrics.children.Dec()
	})
	return &child{process: p, log: n.opts.Log, lines: wire.NewLines(p.Stdout, n.limit), limit: n.limit}, nil
}

func (n *nursery) offer() *spare {
	s := &spare{done: make(chan struct{}), taken: make(chan struct{})}
	n.mu.Lock()
	defer n.mu.Unlock()
	n.spare = s
	return s
}

// claim takes the spare, if there is one and it is the wanted one; nil wants any.
func (n *nursery) claim(wanted *spare) *spare {
	n.mu.Lock()
	defer n.mu.Unlock()
	s := n.spare
	if s == nil || wanted != nil && s != wanted {
		return nil
	}
	n.spare = nil
	close(s.taken)
	return s
}

// take returns a child that has not been initialized.
func (n *nursery) take(ctx context.Context) (upstream.Pipe, error) {
	if s := n.claim(nil); s != nil {
		<-s.done
		if s.err != nil {
			return nil, s.err
		}
		if ctx.Err() != nil {
			s.child.Close()
			return nil, context.Cause(ctx)
		}
		if !s.child.gone() {
			return s.child, nil
		}
	}
	c, err := n.start()
	if err != nil {
		return nil, err
	}
	return c, nil
}

// keep fills each spare, and offers the next when that is taken or has died.
func (n *nursery) keep(s *spare) {
	var backoff upstream.Backoff
	for pings := true; ; s = n.offer() {
		s.child, s.err = n.raise(&pings)
		close(s.done)
		if s.err == nil {
			n.problem.Store(nil)
			select {
			case <-s.taken:
				if !n.opts.Shared {
					continue
				}
				<-s.child.process.Done() // there is only ever one
			case <-s.child.process.Done():
				n.problem.Store(wire.AsError(s.child.exited()))
			}
		} else if n.ctx.Err() == nil {
			n.problem.Store(wire.AsError(s.err))
			n.metrics.failures.Inc()
			n.opts.Log.Error("the server does not start", "error", s.err)
		}
		if n.claim(s); !backoff.Wait(n.ctx, 0) {
			return
		}
	}
}

// raise starts a child and sees it answer. A ping leaves it free for any
// client's handshake, but some servers cannot bear one before that. For those,
// a handshake with another child stands in.
func (n *nursery) raise(pings *bool) (*child, error) {
	if *pings {
		c, err := n.probe(wire.Ping, nil)
		if err == nil {
			return c, nil
		}
		n.problem.Store(wire.AsError(err))
	}
	if *pings || n.problem.Load() != nil {
		hello := wire.Object().SetText("protocolVersion", wire.VersionSession).Set("capabilities", wire.Empty).Set("clientInfo", upstream.Identity("fold-stdio"))
		c, err := n.probe(wire.Initialize, hello.Bytes())
		if err != nil {
			return nil, err
		}
		c.Close()
		*pings = false
	}
	return n.start()
}

func (n *nursery) probe(method string, params []byte) (*child, error) {
	c, err := n.start()
	if err != nil {
		return nil, err
	}
	ctx, cancel := context.WithTimeoutCause(n.ctx, n.opts.StartupTimeout, errSlowStart)
	defer cancel()
	if err := c.answers(ctx, method, params); err != nil {
		c.Close()
		return nil, err
	}
	return c, nil
}
