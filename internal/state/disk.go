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

// Open returns a store whose budgets, claims and records survive a restart. A
// claim is on disk before Claim returns, and the rest within a second.
//
// Its files go in a private folder inside dir, since dir may be a volume or a
// shared folder whose mode is not fold's to change.
func Open(dir string, log *slog.Logger) (*Memory, error) {
	m, err := open(filepath.Join(dir, "store"), log)
	if err != nil {
		return nil, fmt.Errorf("state directory %s: %w", dir, err)
	}
	return m, nil
}

func open(dir string, log *slog.Logger) (*Memory, error) {
	lock, err := lockPrivate(dir)
	if err != nil {
		return nil, err
	}
	m := NewMemory()
	m.meters.saving = true
	m.claims.unsaved, m.records.unsaved = map[address]struct{}{}, map[address]struct{}{}
	d := &disk{store: m, log: log, journal: journal{path: filepath.Join(dir, "journal")}}
	m.disk = d
	if err := d.load(); err != nil {
		return nil, errors.Join(err, lock.Unlock())
	}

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
	return m, nil
}

func (d *disk) load() error {
	torn, err := d.journal.read(func(b batch) {
		for _, budget := range b.Budgets {
			d.store.meters.restore(budget)
		}
		for _, claim := range b.Claims {
			d.store.claims.restore(claim)
		}
		for _, record := range b.Records {
			d.store.records.restore(record)
		}
	})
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
