package state

import (
	"errors"
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"time"
)

const (
	saveEvery = 500 * time.Millisecond
	// slack is how far the journal may outgrow twice its rewritten size.
	slack = 1 << 20
)

// disk keeps a journal in step with a Memory.
type disk struct {
	store *Memory
	log   *slog.Logger
	close func() error

	mu      sync.Mutex
	journal journal
	failed  bool // the last save did, so the journal lacks changes and may end in a torn line
	closed  bool
}

// Open returns a store that persists in dir from the start.
func Open(dir string, log *slog.Logger) (*Memory, error) {
	m := NewMemory()
	if err := m.Persist(dir, log); err != nil {
		return nil, err
	}
	return m, nil
}

// Persist takes in what dir holds, and makes budgets, claims and records survive
// a restart from now on. A claim is on disk before Claim returns, and the rest
// within a second. Once it has succeeded, further calls do nothing. It must not
// overlap with Claim or Close.
//
// Its files go in a private folder inside dir, since dir may be a volume or a
// shared folder whose mode is not fold's to change.
func (m *Memory) Persist(dir string, log *slog.Logger) error {
	if m.disk != nil {
		return nil
	}
	if err := m.persist(filepath.Join(dir, "store"), log); err != nil {
		return fmt.Errorf("state directory %s: %w", dir, err)
	}
	return nil
}

func (m *Memory) persist(dir string, log *slog.Logger) error {
	lock, err := lockPrivate(dir)
	if err != nil {
		return err
	}
	d := &disk{store: m, log: log, journal: journal{path: filepath.Join(dir, "journal")}}
	if err := d.load(); err != nil {
		return errors.Join(err, lock.Unlock())
	}
	m.disk = d

	stop := make(chan struct{})
	var saver sync.WaitGroup
	saver.Go(func() { d.keepSaving(stop) })
	d.close = sync.OnceValue(func() error {
		close(stop)
		saver.Wait()
		d.mu.Lock()
		defer d.mu.Unlock()
		d.closed = true
		return errors.Join(d.write(), lock.Unlock())
	})
	return nil
}

func (d *disk) load() error {
	m := d.store
	m.meters.mu.Lock()
	m.claims.mu.Lock()
	m.records.mu.Lock()
	torn, err := d.journal.read(func(b batch) {
		for _, budget := range b.Budgets {
			m.meters.restore(budget)
		}
		for _, claim := range b.Claims {
			m.claims.restore(claim)
		}
		for _, record := range b.Records {
			m.records.restore(record)
		}
	})
	m.meters.saving = true
	m.claims.unsaved, m.records.unsaved = map[address]struct{}{}, map[address]struct{}{}
	m.records.mu.Unlock()
	m.claims.mu.Unlock()
	m.meters.mu.Unlock()
	if err != nil {
		return err
	}
	if torn {
		d.log.Warn("state: the last write before a crash is incomplete and is dropped", "file", d.journal.path)
	}
	return d.rewrite()
}

func (d *disk) keepSaving(stop <-chan struct{}) {
	tick := time.NewTicker(saveEvery)
	defer tick.Stop()
	for {
		select {
		case <-stop:
			return
		case <-tick.C:
			_ = d.save() // logged, and tried again at the next tick
		}
	}
}

// save returns nil once every change made before the call is on disk. Callers
// that wait here together share one write.
func (d *disk) save() error {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closed {
		return fmt.Errorf("saving state: %w", os.ErrClosed)
	}
	err := d.write()
	switch {
	case err != nil && !d.failed:
		d.log.Error("state: cannot save; counting in memory and refusing single-use claims", "error", err)
	case err == nil && d.failed:
		d.log.Info("state: saving again", "file", d.journal.path)
	}
	d.failed = err != nil
	return err
}

func (d *disk) write() error {
	changes, complete := d.collect(false)
	switch {
	case d.failed || !complete || d.journal.size > 2*d.journal.rewritten+slack:
		return d.rewrite()
	case len(changes.Budgets)+len(changes.Claims)+len(changes.Records) == 0:
		return nil
	}
	return d.journal.append(changes)
}

func (d *disk) rewrite() error {
	all, _ := d.collect(true)
	return d.journal.replace(all)
}

func (d *disk) collect(all bool) (b batch, complete bool) {
	claims, allClaims := d.store.claims.collect(all)
	records, allRecords := d.store.records.collect(all)
	return batch{d.store.meters.collect(all), claims, records}, allClaims && allRecords
}
