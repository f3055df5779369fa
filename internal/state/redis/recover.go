package redis

import (
	"context"
	_ "embed"
	"errors"
	"slices"
	"strconv"
	"sync/atomic"
	"time"

	goredis "github.com/redis/go-redis/v9"
)

const (
	surveyEvery = 500 * time.Millisecond
	probeEvery  = 200 * time.Millisecond
)

var (
	//go:embed fence.lua
	fenceSource string
	//go:embed settle.lua
	settleSource string

	fenceScript  = newScript(fenceSource)
	settleScript = newScript(batchSource, settleSource)
)

// books make each batch count once. Batches are numbered and go out one at a
// time, and Redis notes the last that landed in this instance's marker. So at
// most one is ever in doubt, and the marker tells what became of it.
//
// Only the loop changes them.
type books struct {
	seq      int64                // the last number used
	landed   atomic.Int64         // the last batch known to have landed
	doubtSeq int64                // the last batch sent
	doubt    func(marker doubles) // sets the ledger right, if that one landed unseen
	places   map[string]uint16    // scratch space for send
}

// run is the loop that talks to Redis about counters.
func (s *Store) run() {
	s.books.places = map[string]uint16{}
	tick := time.NewTicker(surveyEvery)
	defer tick.Stop()
	for s.ctx.Err() == nil {
		h := s.health.Load()
		if !h.up {
			s.flush()
			s.probe()
			continue
		}
		select {
		case <-s.queue.wake:
			s.flush()
		case <-tick.C:
			s.flush()
			s.survey()
		case <-h.over:
		case <-s.ctx.Done():
		}
	}
	s.shut()
	s.flush()
}

// probe tries to end an outage, and pauses if it cannot.
func (s *Store) probe() {
	next := time.After(probeEvery)
	if err := s.recover(s.ctx); err == nil {
		return
	}
	if cluster, ok := s.client.(*goredis.ClusterClient); ok {
		cluster.ReloadState(s.ctx) // a hung master sends no redirection
	}
	s.ledger.debts(s.clock.now())
	select {
	case <-next:
	case <-s.ctx.Done():
	}
}

func (s *Store) recoverWithin(limit time.Duration) error {
	ctx, cancel := context.WithTimeout(context.Background(), limit)
	defer cancel()
	return s.recover(ctx)
}

func (s *Store) unsaved() bool {
	return len(s.ledger.debts(s.clock.now())) > 0 || len(s.pending.all()) > 0
}

// recover tells Redis all that it has missed, and closes the breaker.
func (s *Store) recover(ctx context.Context) error {
	if err := s.fence(ctx); err != nil {
		return err
	}
	if err := s.restoreClaims(ctx); err != nil {
		return err
	}
	// Even an empty batch moves the marker, by which a later loss shows.
	if err := s.settle(ctx, nil); err != nil {
		return err
	}
	// Calls go on adding to the backlog, so the last, short round holds them up.
	for range 2 {
		if err := s.catchUp(ctx); err != nil {
			return err
		}
	}
	last, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	s.gate.Lock()
	defer s.gate.Unlock()
	if err := s.catchUp(last); err != nil {
		return err
	}
	s.pending.reset()
	h := s.health.Load()
	if h.cause != "" {
		s.claims.hold()
	}
	s.setHealth(h, nil)
	return nil
}

// fence shuts out the batch that is in doubt, and finds out whether it landed.
func (s *Store) fence(ctx context.Context) error {
	bk := &s.books
	bk.seq++
	reply, err := fenceScript.Run(ctx, s.client, []string{s.marker}, s.clock.arg(), bk.seq).StringSlice()
	if s.counted(err) != nil {
		return err
	}
	if len(reply) != 2 {
		return errReply
	}
	now, err := strconv.ParseInt(reply[0], 10, 64)
	if err != nil {
		return errors.Join(errReply, err)
	}
	s.clock.set(now)
	marker := doubles(reply[1])
	switch landed := marker.at(1); {
	case landed < bk.landed.Load():
		s.ledger.restoreBudgets()
		for _, w := range s.pending.all() {
			w.sent = false
		}
	case landed == bk.doubtSeq && bk.doubt != nil:
		bk.doubt(marker)
	}
	bk.doubt = nil
	bk.landed.Store(marker.at(1))
	return nil
}

func (s *Store) catchUp(ctx context.Context) error {
	for meters := range slices.Chunk(s.ledger.debts(s.clock.now()), batchSize) {
		if err := s.settle(ctx, meters); err != nil {
			return err
		}
	}
	return s.writeBack(ctx)
}

func (s *Store) settle(ctx context.Context, meters []meter) error {
	body, landed := s.ledger.statement(meters)
	marker, err := s.exchange(ctx, settleScript, meters, body)
	if s.counted(err) != nil {
		s.books.doubt = landed
		return err
	}
	landed(marker)
	return nil
}
