package command

import (
	"os"
	"runtime"
	"runtime/debug"
	"runtime/metrics"
)

// heapFloor is how large the heap may grow before it is collected. A relay
// keeps little and drops much, so by default it would be collected every few
// hundred calls, each time scanning the stack of every connection.
const heapFloor = 32 << 20

// tuneCollector keeps the collector's goal at heapFloor, or at its default of
// twice the live heap if that is more. It leaves an operator's own settings alone.
func tuneCollector() {
	if os.Getenv("GOGC") != "" {
		return
	}
	samples := []metrics.Sample{{Name: "/gc/heap/live:bytes"}, {Name: "/gc/scan/stack:bytes"}}
	var tune func(struct{})
	tune = func(struct{}) {
		metrics.Read(samples)
		// The runtime scales its own floor of 4 MiB by the same percentage.
		live := max(samples[0].Value.Uint64()+samples[1].Value.Uint64(), 4<<20)
		debug.SetGCPercent(max(100, int(100*heapFloor/live)-100))
		runtime.AddCleanup(new([64]byte), tune, struct{}{}) // so it runs again after the next collection
	}
	tune(struct{}{})
}
