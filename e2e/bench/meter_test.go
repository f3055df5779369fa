//go:build linux

package bench

import (
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/unix"

	"github.com/foldmcp/fold/e2e/internal/proc"
)

// reserveCore moves this process off one core, and returns that core.
func reserveCore(t testing.TB) (core int) {
	var set unix.CPUSet
	must(t, unix.SchedGetaffinity(0, &set))
	if set.Count() < 2 {
		t.Fatal("the benchmarks need two cores")
	}
	for !set.IsSet(core) {
		core++
	}
	set.Clear(core)
	must(t, moveTo(&set))
	runtime.GOMAXPROCS(set.Count())
	return core
}

// moveTo confines every thread of this process to a set of cores.
func moveTo(set *unix.CPUSet) error {
	threads, err := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		if id, _ := strconv.Atoi(thread.Name()); err == nil {
			err = unix.SchedSetaffinity(id, set)
		}
	}
	return err
}

// pinned starts a process on the reserved core, which it inherits from the thread that starts it.
func (w *world) pinned(start func() *proc.Process) *proc.Process {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var was, one unix.CPUSet
	one.Set(w.core)
	must(w, unix.SchedGetaffinity(0, &was))
	must(w, unix.SchedSetaffinity(0, &one))
	defer func() { must(w, unix.SchedSetaffinity(0, &was)) }()
	return start()
}

// cpu returns the user and system time of a process, without its children.
func (w *world) cpu(p *proc.Process) time.Duration {
	var now unix.Timespec
	clock := int32(^p.Pid<<3 | 2) // as clock_getcpuclockid(3) makes it
	if err := unix.ClockGettime(clock, &now); err != nil {
		w.Errorf("the subject has no clock: %v", err)
	}
	return time.Duration(now.Nano())
}

func (w *world) resident(p *proc.Process) float64 {
	text, err := os.ReadFile(fmt.Sprintf("/proc/%d/statm", p.Pid))
	must(w, err)
	var mapped, resident int
	_, err = fmt.Sscan(string(text), &mapped, &resident)
	must(w, err)
	return float64(resident * os.Getpagesize())
}

// An operation is what a row counts. It fails unless the reply is right.
type operation func() error

// repeat returns a trial that runs each operation in a loop of its own, until p has spent a round's CPU time.
func (w *world) repeat(p *proc.Process, operations ...operation) trial {
	return func() float64 {
		var loops errgroup.Group
		var done atomic.Int64
		before := w.cpu(p)
		for _, operate := range operations {
			loops.Go(func() error {
				for more := true; more; more = w.cpu(p)-before < *round && !w.Failed() {
					if err := operate(); err != nil {
						return err
					}
					done.Add(1)
				}
				return nil
			})
		}
		must(w, loops.Wait())
		return (w.cpu(p) - before).Seconds() / float64(done.Load())
	}
}

// first returns a trial that runs an operation once, in a new process.
func (w *world) first(start func() *proc.Process, operate func(*proc.Process) error) trial {
	return func() float64 {
		p := start()
		defer func() { _ = p.Stop() }() // the proxy ends by the signal
		before := w.cpu(p)
		must(w, operate(p))
		return (w.cpu(p) - before).Seconds()
	}
}
