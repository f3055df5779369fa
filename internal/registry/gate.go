package registry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/foldmcp/fold/internal/credential"
	"github.com/foldmcp/fold/internal/hop"
	"github.com/foldmcp/fold/internal/secret"
	"github.com/foldmcp/fold/internal/upstream"
	"github.com/foldmcp/fold/internal/wire"
	"github.com/foldmcp/fold/pkg/config"
)

// A gate is a guarded provider's way into the document: its turn under the rate
// limit, its subprocess and its health check. Changed content gets a new gate.
type gate struct {
	url     string // of the subprocess, or the provider's own
	close   func()
	trouble func() error // of the subprocess, which says more than a failed handshake

	passed   bool
	checking bool
	failure  error
	round    int // in which the last finished check began
	pause    time.Duration
	due      time.Time
}

type gateKey struct {
	feed           *feed
	origin, digest string
}

// A pass takes the winners of one reconcile through their gates.
type pass struct {
	*Registry
	now      time.Time
	wake     time.Duration
	gates    map[gateKey]*gate // those that stay
	checking map[*feed]bool    // a check that the feed's round waits for is running
}

// entry returns a claim's upstream, with the members that may serve.
func (p *pass) entry(ctx context.Context, c *claim) (config.Upstream, bool) {
	entry := *c.entry()
	before, known := p.view.Load().entries[entry.ID]
	var urls []string
	for _, m := range c.members {
		if !m.feed.Guarded {
			m.set(Published, "")
			urls = append(urls, m.Entry.Endpoints()...)
		} else if g := p.gate(m, known); g != nil && p.passes(ctx, m, g) {
			m.set(Published, "")
			urls = append(urls, g.url)
		}
	}
	switch {
	case urls == nil: // an upstream does not blink out while its replacement is checked
		return before, known && before.Namespace == entry.Namespace && slices.ContainsFunc(c.members, func(m *member) bool { return m.state == Checking })
	case len(c.members) > 1:
		slices.Sort(urls)
		entry.URL, entry.URLs = "", slices.Compact(urls)
	case entry.URLs == nil:
		entry.URL = urls[0]
	}
	return entry, true
}

// gate returns nil for a provider that cannot start yet. Joining or replacing
// a known upstream is no new registration.
func (p *pass) gate(m *member, known bool) *gate {
	key := gateKey{m.feed, m.Origin, m.digest}
	g := p.Registry.gates[key]
	if g == nil {
		if exempt := known || m.founding || m.registered || p.approvals.has(m); !exempt && !p.takeTurn() {
			m.set(Delayed, "more than max_registration_rate (%d) providers are new in this minute", p.opts.Security.MaxPerMinute)
			return nil
		}
		g = &gate{url: m.Entry.URL, close: func() {}, pause: firstRetry}
		if m.Command != nil {
			if err := p.children.start(g, m, p.opts.Log.With("provider", m.Name)); err != nil {
				m.set(Skipped, "%v", err)
				return nil
			}
		}
	}
	p.gates[key] = g
	return g
}

func (p *pass) takeTurn() bool {
	p.admitted = slices.DeleteFunc(p.admitted, func(t time.Time) bool { return p.now.Sub(t) >= time.Minute })
	if len(p.admitted) < p.opts.Security.MaxPerMinute {
		p.admitted = append(p.admitted, p.now)
		return true
	}
	if len(p.admitted) > 0 {
		p.wake = min(p.wake, time.Minute-p.now.Sub(p.admitted[0]))
	}
	return false
}

// passes starts a health check if one is due. Once a provider is in, its health is the gateway's concern.
func (p *pass) passes(ctx context.Context, m *member, g *gate) bool {
	if g.passed || !p.opts.Security.RequireHealthCheck || p.approvals.has(m) {
		return true
	}
	behind := g.round < m.feed.round
	if !g.checking && (behind || !p.now.Before(g.due)) {
		p.check(ctx, m, g)
	}
	if behind {
		p.checking[m.feed] = true
	}
	if !g.checking {
		p.wake = min(p.wake, g.due.Sub(p.now))
	}
	switch {
	case g.failure == nil:
		m.set(Checking, "")
	case p.opts.Security.Quarantine:
		m.set(Quarantined, "the health check failed: %v", g.failure)
	default:
		m.set(Skipped, "the health check failed: %v", g.failure)
	}
	return false
}

// check repeats sooner at first, as a provider is often listed just before it listens.
func (r *Registry) check(ctx context.Context, m *member, g *gate) {
	g.checking = true
	entry, round, limit := m.Entry, m.feed.round, r.opts.Security.HealthTimeout
	entry.URL = g.url
	r.tasks.Go(func() {
		ctx, cancel := context.WithTimeout(ctx, limit)
		defer cancel()
		err := r.probe(ctx, entry)
		if err != nil && ctx.Err() != nil {
			err = fmt.Errorf("no answer within health_check_timeout_s (%v)", limit)
		} else if err != nil && g.trouble != nil {
			err = cmp.Or(g.trouble(), err)
		}
		defer r.dirty.send()
		r.mu.Lock()
		defer r.mu.Unlock()
		g.checking, g.passed, g.failure, g.round = false, err == nil, err, round
		g.pause = min(g.pause, r.opts.Interval)
		g.due, g.pause = time.Now().Add(g.pause), 2*g.pause
	})
}

// finish closes the gates that no winner uses, and notes which feeds are up to date.
func (p *pass) finish() {
	for key, g := range p.Registry.gates {
		if p.gates[key] == nil {
			p.tasks.Go(g.close)
		}
	}
	p.Registry.gates = p.gates
	for _, f := range p.feeds {
		if !p.checking[f] {
			f.settled, f.ready = f.round, !f.listed.IsZero()
		}
	}
}

// handshake sends no credential, as those are the gateway's. So a server that
// is meant to get one passes by asking for it.
func handshake(ctx context.Context, entry config.Upstream) error {
	credentialed := entry.WithDefaults().Auth.Strategy != config.StrategyNone || entry.PerCaller()
	entry.Auth, entry.HealthCheck = config.UpstreamAuth{}, nil
	tls, err := secret.ClientTLS(entry.TLS) // an admitted entry names no file
	if err != nil {
		return err
	}
	u := upstream.New(entry.WithDefaults(), upstream.Options{
		Headers: credential.NewHeaders(entry.Headers), TLS: tls,
		Dial: hop.GuardedDial, MaxResultBytes: 1 << 20, Log: slog.New(slog.DiscardHandler),
	})
	defer u.Close(ctx)
	session, err := u.Open(ctx, upstream.Hello{})
	if err == nil {
		session.Close()
	}
	if e, ok := errors.AsType[*wire.Error](err); ok && credentialed && e.Reason == upstream.ReasonUnauthorized {
		return nil
	}
	return err
}
