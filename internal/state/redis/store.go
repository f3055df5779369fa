// Package redis is the [state.Store] that a fleet of gateways shares, and the
// transport of their bus. Start with [Open].
//
// No operation waits more than 400 ms for Redis. One that fails opens a breaker:
// from then on nothing waits, charges are decided from the last known counts,
// and what was charged or put is written to Redis when it is back.
package redis

import (
	"context"
	"crypto/rand"
	"crypto/sha256"
	_ "embed"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/logging"

	"github.com/foldmcp/fold/internal/state"
)

const (
	patience = 400 * time.Millisecond
	bulk     = 64 << 10 // bytes, from which a write may be slow though Redis is well
)

var errSlow = fmt.Errorf("%w: the transfer takes more than %v", state.ErrUnavailable, patience)

// errBatch marks a batch that is in doubt, which only a recovery can settle.
var errBatch = errors.New("counting")

//go:embed prelude.lua
var prelude string

func newScript(body ...string) *goredis.Script {
	return goredis.NewScript(prelude + strings.Join(body, ""))
}

// Store keeps state in Redis.
type Store struct {
	target *target
	client goredis.UniversalClient
	log    *slog.Logger
	// root starts every key and channel. Its braces keep them in one slot of a
	// cluster, which a script over several counters needs.
	root   string
	marker string // the key by which this instance's batches count once
	clock  clock
	pulse  pulse

	health atomic.Pointer[health]
	// gate is shared by what works offline, and held by recovery for its last step.
	gate       sync.RWMutex
	operations atomic.Uint64
	failures   atomic.Uint64
	refused    sync.Once // logs that the user may not subscribe

	queue   queue
	ledger  *ledger
	claims  *claims
	pending pending
	books   books

	ctx   context.Context // ends with Close
	close func() error
}

var _ state.Store = (*Store)(nil)

// health is one stretch of being up or down.
type health struct {
	up    bool
	since time.Time
	cause string
	over  chan struct{}
}

// The client's own log is global, and has a line for each failed dial.
var silenceClient = sync.OnceFunc(logging.Disable)

// Open returns a store for the Redis at url. It fails only for a bad URL: if
// Redis does not answer, the store starts in an outage. All lifetimes and
// periods go by the clock of Redis, so those of the gateways need not agree.
func Open(url string, log *slog.Logger) (*Store, error) { return OpenWithClock(url, log, nil) }

// OpenWithClock is [Open] for a store that goes by now instead, unless that is nil.
func OpenWithClock(url string, log *slog.Logger, now func() time.Time) (*Store, error) {
	t, err := parseURL(url)
	if err != nil {
		return nil, fmt.Errorf("bad Redis URL: %w", err)
	}
	silenceClient()
	ctx, cancel := context.WithCancel(context.Background())
	s := &Store{
		target: t, client: t.client(), log: log, root: "{" + t.prefix + "}:v1:", ctx: ctx,
		queue: queue{wake: make(chan struct{}, 1)}, ledger: newLedger(), claims: newClaims(),
	}
	s.marker = s.root + "instance:" + rand.Text()
	s.clock.start, s.clock.own = time.Now(), now
	s.clock.set(s.clock.start.UnixMilli())
	s.health.Store(&health{since: time.Now(), over: make(chan struct{})})
	if err := s.recoverWithin(patience); err != nil {
		s.setHealth(s.health.Load(), err)
	}

	var loop sync.WaitGroup
	s.pulse.start = time.Now()
	loop.Go(s.run)
	loop.Go(func() { s.pulse.run(ctx) })
	s.close = sync.OnceValue(func() error {
		cancel()
		loop.Wait()
		var err error
		if s.unsaved() && s.recoverWithin(patience) != nil {
			err = fmt.Errorf("%w: what was charged or put during the outage is lost", state.ErrUnavailable)
		}
		s.shut()
		return errors.Join(err, s.client.Close())
	})
	return s, nil
}

// Close implements [state.Store]. In an outage it tries Redis once more.
func (s *Store) Close() error { return s.close() }

// Status reports whether Redis is in use, and since when that has or has not been so.
func (s *Store) Status() (up bool, since time.Time) {
	h := s.health.Load()
	return h.up, h.since
}

// Counts returns how many round trips the store has tried, and how many of them failed.
func (s *Store) Counts() (operations, failures uint64) {
	return s.operations.Load(), s.failures.Load()
}

// Ping asks Redis for an answer. Unlike the other methods it gives the cause of
// an outage, which may hold an address.
func (s *Store) Ping(ctx context.Context) error {
	err := s.do(ctx, time.Now(), s.ping)
	if errors.Is(err, state.ErrUnavailable) {
		return fmt.Errorf("%w: %s", err, s.health.Load().cause)
	}
	return err
}

// setHealth ends the stretch h, unless it is over already. A nil cause means up.
func (s *Store) setHealth(h *health, cause error) {
	next := &health{up: cause == nil, since: time.Now(), over: make(chan struct{})}
	if cause != nil {
		next.cause = s.target.redact(cause)
	}
	if !s.health.CompareAndSwap(h, next) {
		return
	}
	close(h.over)
	switch {
	case cause != nil:
		s.log.Error("redis: unavailable; going on from the last known counts and refusing single-use claims", "error", next.cause)
	case h.cause != "":
		s.log.Info("redis: available again", "outage", next.since.Sub(h.since).Round(time.Millisecond).String())
	}
}

// shut opens the breaker without a word, for a store that is closing.
func (s *Store) shut() {
	close(s.health.Swap(&health{since: time.Now(), cause: "the store is closed", over: make(chan struct{})}).over)
}

// do makes a round trip, for a caller that has waited since start, unless the
// breaker is open. A failure opens it.
func (s *Store) do(ctx context.Context, start time.Time, op func(context.Context) error) error {
	h := s.health.Load()
	if !h.up {
		return state.ErrUnavailable
	}
	if err := ctx.Err(); err != nil {
		return err
	}
	deadline := start.Add(patience)
	bounded, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	err := s.counted(op(bounded))
	switch callers, limited := ctx.Deadline(); {
	case err == nil:
		return nil
	case ctx.Err() != nil:
		return ctx.Err()
	case limited && callers.Before(deadline) && !time.Now().Before(callers):
		return context.DeadlineExceeded // a socket can time out just ahead of ctx
	}
	if errors.Is(err, errSlow) || s.pulse.stalled() && !errors.Is(err, errBatch) {
		return errSlow
	}
	s.setHealth(h, err)
	return state.ErrUnavailable
}

// bulky runs an operation that may move many bytes. If it fails while Redis
// answers others, the error is errSlow, which is no outage.
func (s *Store) bulky(ctx context.Context, op func() error) error {
	var answers atomic.Bool
	defer time.AfterFunc(patience/2, func() { answers.Store(s.ping(ctx) == nil) }).Stop()
	err := op()
	if err != nil && answers.Load() {
		return errSlow
	}
	return err
}

// ping names a key, so that in a cluster it reaches the node that matters.
func (s *Store) ping(ctx context.Context) error { return s.client.Exists(ctx, s.marker).Err() }

func (s *Store) counted(err error) error {
	s.operations.Add(1)
	if err != nil {
		s.failures.Add(1)
	}
	return err
}

// offline calls f and reports true if the breaker is open, which it stays until f returns.
func (s *Store) offline(f func()) bool {
	if s.health.Load().up {
		return false
	}
	s.gate.RLock()
	defer s.gate.RUnlock()
	if s.health.Load().up {
		return false
	}
	f()
	return true
}

// short keeps a long name from making a long key.
func short(name string) string {
	if len(name) <= 200 && (name == "" || name[0] != '#') {
		return name
	}
	return fmt.Sprintf("#%x", sha256.Sum256([]byte(name)))
}

// A clock tells the time of Redis, in Unix milliseconds, from its last word on it.
type clock struct {
	own    func() time.Time // nil follows Redis
	start  time.Time
	offset atomic.Int64
}

func (c *clock) set(now int64) { c.offset.Store(now - time.Since(c.start).Milliseconds()) }

func (c *clock) now() int64 {
	if c.own != nil {
		return c.own().UnixMilli()
	}
	return c.offset.Load() + time.Since(c.start).Milliseconds()
}

// arg is the first argument of every script.
func (c *clock) arg() string {
	if c.own == nil {
		return ""
	}
	return strconv.FormatInt(c.now(), 10)
}

// millis rounds up: a claim must not end early.
func millis(ttl time.Duration) int64 { return (ttl - 1).Milliseconds() + 1 }
