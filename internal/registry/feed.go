package registry

import (
	"context"
	"time"

	"github.com/foldmcp/fold/internal/source"
	"github.com/foldmcp/fold/internal/upstream"
)

const (
	// settle lets a burst of changes, or the writing of a file, finish before a scan.
	settle     = 50 * time.Millisecond
	firstRetry = 250 * time.Millisecond
)

// A feed remembers what its source has listed. Registry.mu guards it.
type feed struct {
	Feed
	early signal

	members map[string]*member // by origin
	listed  time.Time          // of the last successful scan
	err     error              // of the last scan
	round   int                // in which the last scan began
	settled int                // the last round whose health checks are done
	ready   bool               // its first list is in the document
}

// follow scans on the interval, early when told to, and soon after a failure.
func (r *Registry) follow(ctx context.Context, f *feed) {
	retry := firstRetry
	for {
		start := time.Now()
		wait, err := r.scan(ctx, f)
		if err != nil {
			wait, retry = min(retry, wait), min(2*retry, wait)
		} else {
			retry = firstRetry
		}
		// However busy a source is, it is left alone for half of the time.
		rested := time.Now().Add(time.Since(start))
		select {
		case <-ctx.Done():
			return
		case <-time.After(wait):
			continue
		case <-f.early:
		}
		select {
		case <-ctx.Done():
			return
		case <-time.After(min(max(settle, time.Until(rested)), wait)):
		}
	}
}

func (r *Registry) watch(ctx context.Context, f *feed, w source.Watcher) {
	var backoff upstream.Backoff
	for warned := false; ; {
		err := w.Watch(ctx, f.early.send)
		if err != nil && !warned && ctx.Err() == nil {
			r.opts.Log.Warn("cannot watch; changes show at the next scan", "source", f.Name, "err", err)
		}
		warned = err != nil
		if !backoff.Wait(ctx, 0) {
			return
		}
	}
}

// scan returns how long the next one may wait.
func (r *Registry) scan(ctx context.Context, f *feed) (time.Duration, error) {
	select {
	case <-f.early: // this scan answers it
	default:
	}
	r.mu.Lock()
	round := r.round
	r.mu.Unlock()

	start := time.Now()
	providers, err := f.Source.List(ctx)
	if ctx.Err() != nil {
		return r.opts.Interval, ctx.Err()
	}
	found := make(map[string]*member, len(providers))
	for _, p := range providers {
		found[p.Origin] = r.examine(f, p)
	}
	r.metrics.latency.WithLabelValues(f.Name).Observe(time.Since(start).Seconds())
	reservedErr := r.readReserved()

	defer r.dirty.send()
	r.mu.Lock()
	defer r.mu.Unlock()
	if reservedErr != nil && !r.reservedFailing {
		r.opts.Log.Warn("keeping the reserved ids that were last read", "err", reservedErr)
	}
	r.reservedFailing = reservedErr != nil
	wait := r.opts.Interval
	if err == nil {
		wait = min(wait, f.absorb(found, time.Now()))
	} else {
		r.metrics.errors.WithLabelValues(f.Name).Inc()
	}
	switch {
	case err != nil && f.err == nil:
		r.opts.Log.Error("scan failed; the source's providers stay as they are", "source", f.Name, "err", err)
	case err == nil && f.err != nil:
		r.opts.Log.Info("source is back", "source", f.Name)
	}
	f.err, f.round = err, round
	return wait, err
}

const forever = time.Duration(1<<63 - 1)

// absorb takes in a successful scan, and returns the time until a stale provider expires.
func (f *feed) absorb(found map[string]*member, now time.Time) time.Duration {
	live := map[string]bool{}
	for _, m := range found {
		m.founding = f.listed.IsZero()
		if m.usable() {
			live[m.identity()] = true
		}
	}
	next := forever
	for origin, old := range f.members {
		current := found[origin]
		if !old.registered || live[old.identity()] || current != nil && (current.Problem == nil || current.Disabled) {
			continue
		}
		if old.stale && f.err == nil { // the time of an outage does not count
			old.missing += now.Sub(f.listed)
		}
		if f.Authoritative {
			if old.missing >= f.TTL {
				continue
			}
			next = min(next, f.TTL-old.missing)
		}
		// A provider whose definition has broken serves on as it last was.
		old.stale, old.broken = true, nil
		if current != nil {
			old.broken = current.Problem
		}
		found[origin] = old
	}
	for origin, m := range found {
		if old := f.members[origin]; old != nil && old.digest == m.digest {
			m.registered, m.founding = old.registered, m.founding || old.founding
		}
	}
	f.members, f.listed = found, now
	return next
}
