//go:build real && unix

package soak

import (
	"errors"
	"maps"
	"math/rand/v2"
	"slices"
	"syscall"
	"time"

	"github.com/foldmcp/fold/e2e/internal/proc"
)

// A fault breaks its target, and returns what mends it.
type fault struct {
	verb, target string
	strike       func() (mend func())
}

func (w *world) faults(random *rand.Rand) []fault {
	hook := w.webhook
	all := []fault{
		{"kill", "redis", func() func() { w.redis.Kill(); return w.redis.Restart }},
		{"hang", "redis", func() func() { w.redis.Pause(); return w.redis.Resume }},
		{"kill", "webhook", func() func() { hook.Kill(); return func() { hook.Listen(hook) } }},
		{"hang", "webhook", func() func() { hook.gate.Lock(); return hook.gate.Unlock }},
		{"fail", "webhook", func() func() { hook.failing.Store(true); return func() { hook.failing.Store(false) } }},
		{"hang", "gateway", func() func() { return w.hang(w.gateways[random.IntN(len(w.gateways))].Load().Process) }},
		{"kill", "gateway", func() func() {
			g := w.gateways[mortal].Load()
			g.killed = true
			w.kill(g.Process)
			return func() { w.startGateway(mortal) }
		}},
		{"restart", "gateway", func() func() {
			g := w.gateways[mortal].Load()
			w.check(g.Signal(syscall.SIGTERM))
			return func() {
				w.check(g.Wait())
				w.startGateway(mortal)
			}
		}},
	}
	for _, name := range slices.Sorted(maps.Keys(w.services)) {
		s := w.services[name]
		all = append(all,
			fault{"kill", name, func() func() { w.kill(s.Process); return func() { s.Process = s.start() } }},
			fault{"hang", name, func() func() { return w.hang(s.Process) }})
	}
	return all
}

func (w *world) kill(p *proc.Process) {
	w.check(p.Kill())
	_ = p.Wait() // it says that it was killed
}

func (w *world) hang(p *proc.Process) (resume func()) {
	w.check(p.Signal(syscall.SIGSTOP))
	return func() { w.check(p.Signal(syscall.SIGCONT)) }
}

// wreak goes through all the faults, up to three at once, until the time is up. Providers come and go meanwhile.
func (w *world) wreak(random *rand.Rand, duration time.Duration) tally {
	done, end := tally{}, time.Now().Add(duration)
	for first := true; first || time.Now().Before(end); first = false {
		deck := w.faults(random)
		random.Shuffle(len(deck), func(i, j int) { deck[i], deck[j] = deck[j], deck[i] })
		for len(deck) > 0 && (first || time.Now().Before(end)) {
			for _, name := range providers {
				w.provide(name, random.IntN(3) > 0)
			}
			mends := map[string]func(){}
			for len(deck) > 0 && len(mends) < 3 && mends[deck[0].target] == nil {
				mends[deck[0].target] = deck[0].strike()
				done[deck[0].verb+" "+deck[0].target]++
				deck = deck[1:]
			}
			// Some outlast the upstreams' time-out, and a few the silence after which a gateway counts as gone.
			time.Sleep(time.Duration(pick(random, []int{100, 300, 500, 1000, 1000, 1500, 2500, 2500, 6000})) * time.Millisecond)
			for _, mend := range mends {
				mend()
			}
			w.awaitSuccesses(100)
		}
	}
	return done
}

func (w *world) awaitSuccesses(n int) {
	goal := w.ledger.count("ok") + n
	proc.Eventually(w.t, func() error {
		if w.ledger.count("ok") < goal {
			return errors.New("calls do not succeed again after a fault")
		}
		return nil
	})
}
