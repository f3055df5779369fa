package redis

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/foldmcp/fold/internal/state"
)

const (
	maxPending      = 100_000
	maxPendingBytes = 128 << 20
	writers         = 8 // that write back at once
)

// pending holds the records that were put during an outage.
type pending struct {
	mu      sync.Mutex
	buckets map[string]map[string]*write
	count   int
	bytes   int
	swept   int64 // when expired records were last dropped
}

// A write is replaced rather than changed, so that Redis is sent the new one.
type write struct {
	address
	value   []byte // nil deletes
	expires int64
	sent    bool // only recovery uses it
}

func (w *write) size() int { return len(w.bucket) + len(w.key) + len(w.value) }

func (p *pending) insert(w *write) {
	p.remove(w.address)
	if p.buckets == nil {
		p.buckets = map[string]map[string]*write{}
	}
	if p.buckets[w.bucket] == nil {
		p.buckets[w.bucket] = map[string]*write{}
	}
	p.buckets[w.bucket][w.key] = w
	p.count, p.bytes = p.count+1, p.bytes+w.size()
}

func (p *pending) remove(at address) {
	if w := p.buckets[at.bucket][at.key]; w != nil {
		p.count, p.bytes = p.count-1, p.bytes-w.size()
		if delete(p.buckets[at.bucket], at.key); len(p.buckets[at.bucket]) == 0 {
			delete(p.buckets, at.bucket)
		}
	}
}

func (p *pending) put(at address, value []byte, ttl, now int64) error {
	w := &write{address: at, value: bytes.Clone(value), expires: now + ttl}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.room(w) != nil && now-p.swept >= 1000 {
		p.swept = now
		for _, bucket := range p.buckets {
			for _, old := range bucket {
				if old.expires <= now {
					p.remove(old.address)
				}
			}
		}
	}
	if err := p.room(w); err != nil {
		return err
	}
	p.insert(w)
	return nil
}

func (p *pending) room(w *write) error {
	count, size := p.count+1, p.bytes+w.size()
	if old := p.buckets[w.bucket][w.key]; old != nil {
		count, size = count-1, size-old.size()
	} else if len(p.buckets[w.bucket]) >= state.MaxBucketRecords {
		return errBucketFull
	}
	if count > maxPending || size > maxPendingBytes {
		return fmt.Errorf("%w: at most %d records and %d MiB while Redis is unavailable", state.ErrFull, maxPending, maxPendingBytes>>20)
	}
	return nil
}

// read returns a copy of the value, or nil if it is deleted or has expired.
func (w *write) read(now int64) []byte {
	if w.expires <= now {
		return nil
	}
	return bytes.Clone(w.value)
}

func (p *pending) get(at address, now int64) ([]byte, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if w := p.buckets[at.bucket][at.key]; w != nil {
		return w.read(now), nil
	}
	return nil, state.ErrUnavailable
}

func (p *pending) list(bucket string, now int64) map[string][]byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	records := map[string][]byte{}
	for key, w := range p.buckets[bucket] {
		if value := w.read(now); value != nil {
			records[key] = value
		}
	}
	return records
}

// delete leaves a mark, as Redis may hold the record too.
func (p *pending) delete(at address) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	w := p.buckets[at.bucket][at.key]
	if w == nil {
		return state.ErrUnavailable
	}
	p.insert(&write{address: at, expires: w.expires})
	return nil
}

func (p *pending) all() (writes []*write) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, bucket := range p.buckets {
		for _, w := range bucket {
			writes = append(writes, w)
		}
	}
	return writes
}

func (p *pending) reset() {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.buckets, p.count, p.bytes = nil, 0, 0
}

// writeBack sends Redis the writes that it lacks. They stay readable here until the breaker closes.
func (s *Store) writeBack(parent context.Context) error {
	group, ctx := errgroup.WithContext(parent)
	group.SetLimit(writers)
	for _, w := range s.pending.all() {
		if w.sent || ctx.Err() != nil {
			continue
		}
		group.Go(func() error {
			op := recordOp{name: "put", address: w.address, ttl: w.expires - s.clock.now()}
			if op.ttl > 0 {
				op.next = w.value
			}
			reply, err := s.runRecordOp(ctx, op)
			if reply.outcome == "full" {
				err = errBucketFull
			}
			// Such a record must not keep the outage from ending.
			if errors.Is(err, errBucketFull) || errors.Is(err, errSlow) {
				s.log.Warn("redis: a record that was put during the outage is dropped", "error", err)
				err = nil
			}
			w.sent = s.counted(err) == nil
			return err
		})
	}
	return cmp.Or(group.Wait(), parent.Err())
}
